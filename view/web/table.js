// The function table of the range in view. Its figures are those of `elftrace report`.

import { table } from "./api.js";
import { colourOf, onTheme } from "./draw.js";
import { about, button, byId, count, counted, duration, latestOnly, make } from "./page.js";
import { change, goToSlowest, isMatch, scope, state, watch } from "./state.js";

/** @import { Row } from "./api.js" */

const COLUMNS = ["Function", "Calls", "Total", "Self", "Min", "p50", "p99", "Max"].slice(0, about.isTimed ? 8 : 2);
const USUAL_SORT = about.isTimed ? "total" : "calls";
/** Rows are added by this many as the table is scrolled. */
const BATCH = 100;

const [body, scroller] = [byId("functions"), byId("rows")];
/** @type {Row[]} */
let rows = [];
/** Those that match the search, in order. @type {Row[]} */
let shown = [];
let covered = "";

/** @param {Row} row */
function line([name, ...figures]) {
  const swatch = make("i");
  swatch.style.background = colourOf(name);
  const cells = figures.slice(0, COLUMNS.length - 1).map((figure, index) => {
    return make("td", figure === null ? "–" : index === 0 ? count(figure) : duration(figure));
  });
  const element = make("tr", Object.assign(make("td", swatch, name), { title: name }), ...cells);
  if (about.threads.length > 0) {
    const which = about.isTimed ? "slowest" : "first";
    element.append(
      make(
        "td",
        button(which, `Go to its ${which} call in the whole trace`, () => goToSlowest(name)),
      ),
    );
  }
  element.classList.toggle("selected", name === state.name);
  element.onclick = ({ target }) => target instanceof HTMLButtonElement || change({ name, call: null });
  element.ondblclick = () => goToSlowest(name);
  return element;
}

function addRows() {
  body.append(...shown.slice(body.children.length, body.children.length + BATCH).map(line));
}

function render() {
  const sort = state.sort || USUAL_SORT;
  const [isReversed, key] = [sort.startsWith("-"), sort.replace("-", "")];
  const column = Math.max(0, COLUMNS.map((title) => title.toLowerCase()).indexOf(key));
  const headings = COLUMNS.map((title, index) => {
    const next = (index === column && !isReversed ? "-" : "") + title.toLowerCase();
    const heading = make(
      "th",
      button(title, "Sort by this", () => change({ sort: next })),
    );
    if (index === column) heading.ariaSort = (column === 0) === isReversed ? "descending" : "ascending";
    return heading;
  });
  byId("columns").replaceChildren(...headings, ...(about.threads.length > 0 ? [make("th")] : []));

  /** @type {(a: Row, b: Row) => number} */
  const compare = (a, b) => (column ? Number(b[column] ?? -1) - Number(a[column] ?? -1) : a[0].localeCompare(b[0]));
  shown = rows.filter(([name]) => isMatch(name)).sort((a, b) => (isReversed ? compare(b, a) : compare(a, b)));
  const many = (state.search ? `${count(shown.length)} of ` : "") + counted(rows.length, "function");
  byId("table-note").textContent = covered && `${many} in ${covered}`;
  body.replaceChildren();
  scroller.scrollTop = 0;
  addRows();
}

/** @param {AbortSignal} signal */
async function load(signal) {
  const asked = scope();
  rows = await table(asked, signal);
  covered = asked.from === undefined ? "the whole trace" : `the ${duration(state.to - state.from)} in view`;
  render();
}

export function startTable() {
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop + 2 * scroller.clientHeight > scroller.scrollHeight) addRows();
  });
  onTheme(render);
  const later = latestOnly(byId("table"));
  watch(["from", "to", "thread"], () => later(250, load));
  watch(["search", "sort"], render);
  watch(["name"], () => {
    for (const [index, row] of [...body.children].entries()) {
      row.classList.toggle("selected", shown[index][0] === state.name);
    }
  });
}
