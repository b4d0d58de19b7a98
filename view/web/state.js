// What the user is looking at. It lives in the address, so reloading keeps it and Back undoes a jump.

import { FIRST_CALLS, slowest } from "./api.js";
import { about, byId, clamp, latestOnly } from "./page.js";

/** @import { Call, Range, Scope } from "./api.js" */

/**
 * @typedef {object} State
 * @property {number} from
 * @property {number} to
 * @property {string} search
 * @property {string} name The selected function, or "".
 * @property {Call | null} call The selected call or marker.
 * @property {number} thread That of the flame graph and the table, or 0 for all.
 * @property {string} sort A column of the table, after "-" for the reverse of its usual order.
 */

const CLOSEST = about.hasTime ? 50 : 8;

/** The nearest range that is within the trace. @type {(from: number, to: number) => Range} */
export function fitted(from, to) {
  const length = Math.min(Math.max(to - from, CLOSEST), about.end - about.start);
  const start = clamp((from + to - length) / 2, about.start, about.end - length);
  return { from: start, to: start + length };
}

/** @returns {State} */
function fromAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  /** @type {(key: string, otherwise: number) => number} */
  const number = (key, otherwise) => (/^\d{1,18}$/.test(given.get(key) ?? "") ? Number(given.get(key)) : otherwise);
  const [label, numbers] = [given.get("name") ?? "", given.get("call") ?? ""];
  const [thread, row, start, length, flags] = numbers.split(".").map(Number);
  const call = /^\d+(\.\d+){4}$/.test(numbers) ? { thread, row, start, length, flags, label } : null;
  return {
    ...fitted(number("from", about.start), number("to", about.end)),
    search: given.get("search") ?? "",
    name: call && call.row < FIRST_CALLS ? "" : label,
    call,
    thread: about.threads.find(({ id }) => id === number("thread", 0))?.id ?? 0,
    sort: given.get("sort") ?? "",
  };
}

export const state = fromAddress();

/** What the flame graph and the table cover. @returns {Scope} */
export function scope() {
  const isWhole = state.to - state.from >= about.end - about.start - 0.5;
  return {
    ...(isWhole ? {} : { from: Math.floor(state.from), to: Math.ceil(state.to) }),
    ...(state.thread ? { thread: state.thread } : {}),
  };
}

function address() {
  const { search, call, sort } = state;
  const numbers = call ? [call.thread, call.row, call.start, call.length, call.flags].join(".") : "";
  const pairs = Object.entries({ ...scope(), search, name: call?.label ?? state.name, call: numbers, sort });
  return `#${new URLSearchParams(pairs.map(([key, value]) => [key, `${value}`]).filter(([, value]) => value))}`;
}

/** @type {{keys: (keyof State)[], act: () => void}[]} */
const watchers = [];
let saving = 0;

/** Calls `act` now, and after each change of one of `keys`. @type {(keys: (keyof State)[], act: () => void) => void} */
export function watch(keys, act) {
  watchers.push({ keys, act });
  act();
}

/** @param {Partial<State>} changes */
export function change(changes) {
  const before = { ...state };
  Object.assign(state, changes);
  for (const { keys, act } of watchers) if (keys.some((key) => before[key] !== state[key])) act();
  // Browsers limit how often the address may change.
  clearTimeout(saving);
  saving = window.setTimeout(() => history.replaceState(null, "", address()), 150);
}

/** A change that Back undoes. @param {Partial<State>} changes */
export function jump(changes) {
  history.replaceState(null, "", address());
  change(changes);
  if (address() !== (location.hash || "#")) history.pushState(null, "", address());
}

/** @type {(call: Call | null) => Partial<State>} */
export const selecting = (call) => ({ call, name: call && call.row >= FIRST_CALLS ? call.label : "" });

/** The range that shows a call with a little around it. @param {Call} call */
export function around({ start, length }) {
  const margin = length > 0 ? length * 0.15 : Math.min((state.to - state.from) / 2, about.hasTime ? 10_000 : 20);
  return fitted(start - margin, start + length + margin);
}

/** @param {Call} call */
export function goTo(call) {
  jump({ ...around(call), ...selecting({ ...call }) });
}

const later = latestOnly(byId("title"));

/** @param {string} name */
export function goToSlowest(name) {
  later(0, async (signal) => {
    const { calls } = await slowest(name);
    if (signal.aborted) return;
    if (calls[0]) goTo(calls[0]);
    else change({ name, call: null });
  });
}

/** Whether the search leaves a name or a marker lit. @param {string} label */
export const isMatch = (label) => !state.search || label.toLowerCase().includes(state.search.toLowerCase());

addEventListener("popstate", () => change(fromAddress()));
