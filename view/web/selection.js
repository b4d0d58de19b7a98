// The bar below the timeline: what is selected, and the ways to its function's slowest calls.

import { INSTANT, slowest } from "./api.js";
import { about, button, byId, describe, duration, latestOnly, make, moment } from "./page.js";
import { around, goTo, jump, state, watch } from "./state.js";

/** @import { Call } from "./api.js" */

const HINT = "Wheel to zoom, drag to move, click a call to select it. Press ? for keys.";

/** Those of the selected function. @type {{source: string | null, calls: Call[]}} */
let known = { source: null, calls: [] };

/** Which of the slowest calls is selected, or -1. */
function rank() {
  const { call } = state;
  return known.calls.findIndex((it) => it.thread === call?.thread && it.row === call.row && it.start === call.start);
}

function render() {
  const [heading, ...facts] = state.call ? describe(state.call) : [state.name];
  const text = [...facts, known.source].filter(Boolean).join(" · ");
  byId("selected").replaceChildren(...(heading ? [make("b", heading), text] : [HINT]));
  byId("focus").hidden = !state.call;
  const areTimed = about.isTimed && !(known.calls[0]?.flags & INSTANT);
  const buttons = known.calls.map((call, index) => {
    const label = areTimed ? (call.flags ? "≥ " : "") + duration(call.length) : `${index + 1}`;
    const element = button(label, `Go to the call at ${moment(call.start)} (N, P)`, () => goTo(call));
    element.ariaPressed = `${index === rank()}`;
    return element;
  });
  byId("slowest").replaceChildren(...(buttons.length > 0 ? [areTimed ? "Slowest" : "Calls", ...buttons] : []));
}

/** Goes on to the next of the slowest calls, or back. @param {1 | -1} direction */
export function stepThroughSlowest(direction) {
  const { calls } = known;
  if (calls.length > 0) goTo(calls[rank() < 0 ? 0 : (rank() + direction + calls.length) % calls.length]);
}

export function zoomToSelection() {
  if (state.call) jump(around(state.call));
}

export function startSelection() {
  byId("focus").onclick = zoomToSelection;
  const later = latestOnly(byId("selection"));
  watch(["name"], () => {
    known = { source: null, calls: [] };
    later(0, async (signal) => {
      const answer = state.name ? await slowest(state.name) : known;
      if (!signal.aborted) known = answer;
      render();
    });
  });
  watch(["name", "call"], render);
}
