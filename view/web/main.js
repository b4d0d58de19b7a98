// Starts the parts of the page, and has what belongs to none of them: the header, the theme and the keys.

import { isDark, setTheme } from "./draw.js";
import { startFlame } from "./flame.js";
import { about, byId, counted, duration, threadName, typed } from "./page.js";
import { input, startSearch } from "./search.js";
import { startSelection, stepThroughSlowest, zoomToSelection } from "./selection.js";
import { change, jump, state, watch } from "./state.js";
import { startTable } from "./table.js";
import { pan, scroll, startTimeline, zoom } from "./timeline.js";

const showWhole = () => jump({ from: about.start, to: about.end });

/** @type {[keys: string, act: () => void][]} */
const KEYS = [
  ["w + =", () => zoom(1 / 1.4)],
  ["s -", () => zoom(1.4)],
  ["a arrowleft", () => pan(-0.15)],
  ["d arrowright", () => pan(0.15)],
  ["arrowup", () => scroll(-3)],
  ["arrowdown", () => scroll(3)],
  ["0 home", showWhole],
  ["f", zoomToSelection],
  ["n", () => stepThroughSlowest(1)],
  ["p", () => stepThroughSlowest(-1)],
  ["/", () => input.select()],
  ["?", () => byId("help").togglePopover()],
  ["escape", () => change({ search: "", name: "", call: null })],
];

/** @param {KeyboardEvent} event */
function onKey(event) {
  const isTyping = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (event.ctrlKey || event.metaKey || event.altKey || isTyping) return;
  const act = KEYS.find(([keys]) => keys.split(" ").includes(event.key.toLowerCase()))?.[1];
  // Esc also closes the help.
  if (act && event.key !== "Escape") event.preventDefault();
  act?.();
}

function startHeader() {
  const { title, tracer, events, threads, lost, isDamaged } = about;
  document.title = `${title} – elftrace`;
  byId("title").textContent = title;
  const sizes = [counted(events, "event"), counted(threads.length, "thread"), duration(about.end - about.start)];
  byId("facts").textContent = [tracer, ...(threads.length > 0 ? sizes : [])].join(" · ");
  const warnings = [lost > 0 && counted(lost, "lost event"), isDamaged && "the file is damaged"];
  byId("warning").textContent = warnings.filter(Boolean).join(" · ");
  byId("whole").onclick = showWhole;
  if (threads.length > 0) return;

  const isProfile = tracer === "profile";
  for (const id of ["timeline", "selection", "divider", "flame", "whole", "keys"]) byId(id).hidden = true;
  byId("figures").hidden = byId("finder").hidden = !isProfile;
  document.body.classList.add("table-only");
  byId("notice").hidden = false;
  byId("notice").textContent = isProfile
    ? "The profile tracer keeps only counts. For a timeline, record with current_tracer = function_graph."
    : "There are no calls or markers here. elftrace info says what was traced.";
}

function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  setTheme((sessionStorage.getItem("dark") ?? `${system.matches}`) === "true");
  system.onchange = () => setTheme(system.matches);
  byId("theme").onclick = () => {
    setTheme(!isDark());
    sessionStorage.setItem("dark", `${isDark()}`);
  };
}

function startThreadChoice() {
  const choice = typed("thread", HTMLSelectElement);
  choice.add(new Option("All threads", "0"));
  for (const thread of about.threads) choice.add(new Option(threadName(thread), `${thread.id}`));
  choice.hidden = about.threads.length < 2;
  choice.onchange = () => change({ thread: Number(choice.value) });
  watch(["thread"], () => {
    choice.value = `${state.thread}`;
  });
}

function startDivider() {
  const divider = byId("divider");
  divider.onpointerdown = (press) => {
    press.preventDefault();
    divider.setPointerCapture(press.pointerId);
  };
  divider.onpointermove = ({ pointerId, clientY }) => {
    if (divider.hasPointerCapture(pointerId))
      byId("figures").style.flexBasis = `${100 - (100 * clientY) / innerHeight}%`;
  };
}

startTheme();
startHeader();
startThreadChoice();
startDivider();
startSearch();
startSelection();
startTimeline();
startFlame();
startTable();
addEventListener("keydown", onKey);
document.body.ariaBusy = "false";
