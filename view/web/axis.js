// The strip above the timeline: where the view is in the whole trace, and the times across it.

import { begin, box, theme, write } from "./draw.js";
import { about, clamp, duration, moment, typed } from "./page.js";
import { change, fitted, state } from "./state.js";

/** @import { Range } from "./api.js" */

/** The height of the bar that stands for the whole trace. */
export const OVERVIEW = 12;
export const axis = typed("axis", HTMLCanvasElement);

/** Round times in view, far enough apart to be labelled. @param {number} width */
export function gradations(width) {
  const least = Math.max(1, ((state.to - state.from) * 110) / width);
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  const times = [];
  for (let at = Math.ceil(state.from / step); at * step <= state.to; at++) times.push(at * step);
  return { step, times };
}

/** `width` is that of the lanes, which may have a scroll bar. @type {(width: number, measured: Range | null) => void} */
export function drawAxis(width, measured) {
  const { pen, width: all, height } = begin(axis);
  /** @type {(time: number) => number} */
  const inWhole = (time) => ((time - about.start) / (about.end - about.start)) * width;
  /** @type {(time: number) => number} */
  const inView = (time) => ((time - state.from) / (state.to - state.from)) * width;
  const shown = Math.max(4, inWhole(state.to) - inWhole(state.from));
  box(pen, theme.muted, 0, 4, width, 5);
  box(pen, theme.accent, Math.min(inWhole(state.from), width - shown), 4, shown, 5);
  box(pen, theme.line, 0, height - 1, all, 1);

  const [{ step, times }, middle] = [gradations(width), (OVERVIEW + height) / 2];
  for (const time of times) {
    const [x, text] = [Math.round(inView(time)), moment(time, step, state.to)];
    box(pen, theme.line, x, OVERVIEW + 4, 1, height);
    if (x + 4 + pen.measureText(text).width < all) write(pen, theme.faint, text, x + 4, middle, 200);
  }
  if (measured) {
    const text = duration(measured.to - measured.from);
    const room = pen.measureText(text).width + 12;
    const x = clamp(inView((measured.from + measured.to) / 2) - room / 2, 0, width - room);
    box(pen, theme.accent, x, OVERVIEW + 3, room, height - OVERVIEW - 6);
    write(pen, theme.back, text, x + 6, middle, room);
  }
}

/** Centres the view on a place in the overview. @param {number} share Of its width. */
export function moveTo(share) {
  const [middle, half] = [about.start + share * (about.end - about.start), (state.to - state.from) / 2];
  change(fitted(middle - half, middle + half));
}
