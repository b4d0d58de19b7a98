// The flame graph of the range in view. It hangs from its root, as the timeline does, with the widest callee first.

import { flame } from "./api.js";
import { begin, box, colourOf, nextFrame, onTheme, ROW, theme, write } from "./draw.js";
import { about, byId, counted, duration, hideTooltip, latestOnly, showTooltip, typed } from "./page.js";
import { change, isMatch, scope, state, watch } from "./state.js";

/** @import { Frame } from "./api.js" */

const canvas = typed("flames", HTMLCanvasElement);
const scroller = byId("frames");

/** The frame that fills the width, after those around it. The first is the root. @type {Frame[]} */
let path = [];
/** @type {{frame: Frame, depth: number, left: number, width: number}[]} */
let placed = [];

/** @param {Frame} frame */
const weightOf = ({ weight }) => (about.isTimed ? duration(weight) : counted(weight, "call"));

/** @type {(frame: Frame) => Frame[]} */
const pathTo = (frame) => [...(frame.parent ? pathTo(frame.parent) : []), frame];

/** @type {(frame: Frame, depth: number, left: number, width: number) => void} */
function place(frame, depth, left, width) {
  placed.push({ frame, depth, left, width });
  if (depth + 1 < path.length) return place(path[depth + 1], depth + 1, left, width);
  let x = left;
  for (const child of frame.children) {
    const share = (width * child.weight) / frame.weight;
    if (!(share >= 0.5)) break;
    place(child, depth + 1, x, share);
    x += share;
  }
}

const redraw = nextFrame(() => {
  const { pen, width: all, height } = begin(canvas);
  placed = [];
  if (path[0]?.weight > 0) place(path[0], 0, 0, all);
  else if (path[0]) write(pen, theme.faint, "No calls in this range.", 10, ROW, all);
  const rows = placed.reduce((most, { depth }) => Math.max(most, depth + 1), 0);
  byId("flames-room").style.height = `${Math.max(0, rows * ROW - height)}px`;
  Object.assign(pen, { strokeStyle: theme.text, lineWidth: 1.5 });
  for (const { frame, depth, left, width } of placed) {
    const y = depth * ROW - scroller.scrollTop;
    if (y < -ROW || y > height) continue;
    const isLit = frame.parent && isMatch(frame.name);
    const size = width > 3 ? width - 1 : width;
    pen.globalAlpha = depth + 1 < path.length ? 0.55 : 1;
    box(pen, isLit ? colourOf(frame.name) : theme.muted, left, y, size, ROW - 1);
    const text = frame.parent ? frame.name : `all  ${weightOf(frame)}`;
    write(pen, isLit ? theme.text : theme.faint, text, left + 4, y + ROW / 2, width - 8);
    pen.globalAlpha = 1;
    if (frame.parent && frame.name === state.name) pen.strokeRect(left + 0.5, y + 0.5, size - 1, ROW - 2);
  }
});

/** @param {MouseEvent} event */
function frameAt({ offsetX: x, offsetY: y }) {
  const row = Math.floor((y + scroller.scrollTop) / ROW);
  return placed.find(({ depth, left, width }) => depth === row && left <= x && x < left + width)?.frame;
}

/** @param {Frame} frame */
function describe(frame) {
  const share = `${weightOf(frame)}, ${((100 * frame.weight) / path[0].weight).toFixed(1)}% of all`;
  return [frame.name, share, ...(frame.parent && about.isTimed ? [counted(frame.calls, "call")] : [])];
}

/** @param {AbortSignal} signal */
async function load(signal) {
  const { root, isCut } = await flame(scope(), signal);
  // Stays on the same chain of calls, as far as the new range has it.
  const names = path.slice(1).map(({ name }) => name);
  path = [root];
  for (const wanted of names) {
    const next = path[path.length - 1].children.find(({ name }) => name === wanted);
    if (!next) break;
    path.push(next);
  }
  const notes = [about.isTimed ? "by time" : "by calls", isCut && "some chains are cut short"];
  byId("flame-note").textContent = notes.filter(Boolean).join(" · ");
  redraw();
}

export function startFlame() {
  if (about.threads.length === 0) return;
  canvas.addEventListener("pointermove", (event) => {
    const frame = frameAt(event);
    canvas.style.cursor = frame ? "pointer" : "";
    showTooltip(event, frame ? describe(frame) : []);
  });
  canvas.addEventListener("pointerleave", hideTooltip);
  canvas.addEventListener("click", (event) => {
    const frame = frameAt(event) ?? path[0];
    if (!frame) return;
    path = pathTo(frame);
    change({ name: frame.parent ? frame.name : "", call: null });
    redraw();
  });
  scroller.addEventListener("scroll", redraw);
  new ResizeObserver(redraw).observe(scroller);
  onTheme(redraw);
  const later = latestOnly(byId("flame"));
  watch(["from", "to", "thread"], () => later(200, load));
  watch(["search", "name"], redraw);
}
