// The search box, and its list of functions and markers to go to.

import { search } from "./api.js";
import { about, byId, duration, latestOnly, make, moment, typed } from "./page.js";
import { change, goTo, goToSlowest, state, watch } from "./state.js";

export const input = typed("search", HTMLInputElement);
const list = byId("found");
const later = latestOnly(byId("finder"));

/** What choosing each line of the list does. @type {(() => void)[]} */
let choices = [];
let current = 0;
/** Enter came before the list did. */
let isChosenEarly = false;

/** @param {boolean} isOpen */
function show(isOpen) {
  list.hidden = !isOpen;
  input.ariaExpanded = `${isOpen}`;
}

/** @param {number} index */
function point(index) {
  current = (index + choices.length) % Math.max(1, choices.length);
  for (const [at, line] of [...list.children].entries()) line.ariaSelected = `${at === current && choices.length > 0}`;
  list.children[current]?.scrollIntoView({ block: "nearest" });
}

/** What was found is shown in full colour, with its callees. @param {number} index */
function choose(index) {
  if (!choices[index]) return;
  choices[index]();
  change({ search: "" });
  input.blur();
}

/** @param {AbortSignal} signal */
async function load(signal) {
  const { functions, markers } = await search(state.search, signal);
  const found = [
    ...functions.map(([text, longest]) => {
      return { text, note: about.isTimed ? `slowest ${duration(longest)}` : "first call", go: () => goToSlowest(text) };
    }),
    ...markers.map((it) => ({ text: it.label, note: `marker at ${moment(it.start, 1000)}`, go: () => goTo(it) })),
  ];
  choices = found.map(({ go }) => go);
  const lines = found.map(({ text, note }, index) => {
    const line = make("div", make("span", text), make("small", note));
    return Object.assign(line, { role: "option", onclick: () => choose(index) });
  });
  list.replaceChildren(...(lines.length > 0 ? lines : [make("div", "Nothing matches.")]));
  show(document.activeElement === input && state.search !== "");
  point(0);
  if (isChosenEarly) choose(0);
}

function refresh() {
  isChosenEarly = false;
  if (state.search && about.threads.length > 0) later(60, load);
  else show(false);
}

export function startSearch() {
  input.addEventListener("input", () => change({ search: input.value }));
  input.addEventListener("focus", refresh);
  input.addEventListener("blur", () => show(false));
  // The box keeps the focus, or else the list would close before the click.
  list.addEventListener("mousedown", (event) => event.preventDefault());
  input.addEventListener("keydown", (event) => {
    if (event.key === "ArrowDown" || event.key === "ArrowUp") point(current + (event.key === "ArrowDown" ? 1 : -1));
    else if (event.key === "Escape") input.blur();
    else if (event.key !== "Enter") return;
    else if (byId("finder").ariaBusy === "true") isChosenEarly = state.search !== "";
    else if (!list.hidden) choose(current);
    event.preventDefault();
  });
  watch(["search"], () => {
    input.value = state.search;
    refresh();
  });
}
