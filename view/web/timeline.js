// The timeline's mouse and keys.

import { FIRST_CALLS, MARKERS } from "./api.js";
import { axis, drawAxis, moveTo, OVERVIEW } from "./axis.js";
import { nextFrame, onTheme, ROW } from "./draw.js";
import { canvas, drawLanes, find, layOut, load, reveal, scroller, toggle } from "./lanes.js";
import { about, byId, clamp, describe, hideTooltip, showTooltip } from "./page.js";
import { around, change, fitted, jump, selecting, state, watch } from "./state.js";

/** @import { Range } from "./api.js" */

/** The range that a drag is marking. @type {Range | null} */
let measured = null;
/** Where the pointer is across the timeline, from 0 to 1. Keys zoom around it. @type {number | null} */
let pointer = null;
/** The last press has become a drag, so it is no click. */
let hasDragged = false;

const paint = nextFrame(() => {
  drawAxis(canvas.clientWidth, measured);
  drawLanes(measured);
  load(redraw);
});

function redraw() {
  byId("timeline").ariaBusy = "true";
  paint();
}

/** @param {MouseEvent} event */
const shareAt = (event) => clamp((event.clientX - canvas.getBoundingClientRect().left) / canvas.clientWidth, 0, 1);

/** @param {number} share */
const timeAt = (share) => state.from + share * (state.to - state.from);

/** Multiplies the length in view, and keeps one place still. @type {(factor: number, share?: number) => void} */
export function zoom(factor, share = pointer ?? 0.5) {
  const [still, { from, to }] = [timeAt(share), fitted(0, (state.to - state.from) * factor)];
  change(fitted(still - share * (to - from), still + (1 - share) * (to - from)));
}

/** @param {number} share Of the length in view. */
export function pan(share) {
  change(fitted(timeAt(share), timeAt(1 + share)));
}

/** @param {number} rows */
export function scroll(rows) {
  scroller.scrollTop += rows * ROW;
}

/** @param {WheelEvent} event */
function onWheel(event) {
  event.preventDefault();
  const unit = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 33;
  const [across, down] = [event.deltaX * unit, event.deltaY * unit];
  if (event.altKey) scroller.scrollTop += down;
  else if (event.shiftKey || Math.abs(across) > Math.abs(down)) pan((across || down) / canvas.clientWidth);
  // A pinch comes as small steps with Ctrl.
  else zoom(Math.exp(clamp(down * (event.ctrlKey ? 0.012 : 0.003), -0.7, 0.7)), shareAt(event));
}

/** What a drag that starts with `press` does at each move. @type {(press: PointerEvent) => (move: PointerEvent) => void} */
function dragFrom(press) {
  if (press.target === axis && press.offsetY < OVERVIEW) {
    moveTo(shareAt(press));
    return (move) => moveTo(shareAt(move));
  }
  if (press.target === axis || press.shiftKey) {
    const start = timeAt(shareAt(press));
    return (move) => {
      const end = timeAt(shareAt(move));
      measured = { from: Math.min(start, end), to: Math.max(start, end) };
      redraw();
    };
  }
  let last = press;
  return (move) => {
    pan((last.clientX - move.clientX) / canvas.clientWidth);
    scroller.scrollTop += last.clientY - move.clientY;
    last = move;
  };
}

/** @type {(surface: HTMLElement, press: PointerEvent) => void} */
function onPress(surface, press) {
  if (press.button !== 0) return;
  const [drag, released] = [dragFrom(press), new AbortController()];
  hasDragged = false;
  surface.setPointerCapture(press.pointerId);
  /** @param {PointerEvent} move */
  const onMove = (move) => {
    hasDragged ||= Math.hypot(move.clientX - press.clientX, move.clientY - press.clientY) > 3;
    if (hasDragged) drag(move);
  };
  const onRelease = () => {
    released.abort();
    if (measured && measured.to > measured.from) jump(fitted(measured.from, measured.to));
    measured = null;
    redraw();
  };
  surface.addEventListener("pointermove", onMove, released);
  surface.addEventListener("pointerup", onRelease, released);
  surface.addEventListener("pointercancel", onRelease, released);
}

/** @param {PointerEvent} event */
function onHover(event) {
  pointer = shareAt(event);
  const { isHeading, span } = find(event.offsetX, event.offsetY);
  const isDragging = event.buttons !== 0 && hasDragged;
  canvas.style.cursor = isDragging ? "grabbing" : span || isHeading ? "pointer" : "grab";
  showTooltip(event, span && !isDragging ? describe(span) : []);
}

/** @param {MouseEvent} event */
function onClick(event) {
  if (hasDragged) return;
  const { lane, isHeading, span } = find(event.offsetX, event.offsetY);
  if (lane && isHeading) toggle(lane);
  else if (span && span.count > 1) change({ call: null, name: span.row === MARKERS ? "" : span.label });
  else change(selecting(span && (span.row === MARKERS || span.row >= FIRST_CALLS) ? span : null));
  redraw();
}

export function startTimeline() {
  if (about.threads.length === 0) return;
  for (const surface of [axis, canvas]) {
    surface.addEventListener("wheel", onWheel, { passive: false });
    surface.addEventListener("pointerdown", (press) => onPress(surface, press));
  }
  canvas.addEventListener("pointermove", onHover);
  canvas.addEventListener("click", onClick);
  canvas.addEventListener("dblclick", (event) => {
    const { span } = find(event.offsetX, event.offsetY);
    if (span) jump(around(span));
  });
  canvas.addEventListener("pointerleave", () => {
    pointer = null;
    hideTooltip();
  });
  scroller.addEventListener("scroll", redraw);
  new ResizeObserver(() => {
    layOut();
    redraw();
  }).observe(scroller);
  layOut();
  onTheme(redraw);
  watch(["call"], () => state.call && reveal(state.call));
  watch(["from", "to"], hideTooltip);
  watch(["from", "to", "search", "call"], redraw);
}
