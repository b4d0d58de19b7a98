// Asks the server, and unpacks its answers. src/api.rs is the other end.
// Times are nanoseconds from the start of the trace, or ticks of the counter clock.

/** A thread's rows. Calls at depth `d` are in `FIRST_CALLS + d`. */
export const [MARKERS, WAITS, LOSSES, FIRST_CALLS] = [0, 1, 2, 3];
/** What is unknown about a call. */
export const [NO_ENTRY, NO_EXIT, INSTANT] = [1, 2, 4];

/**
 * @typedef {{id: number, pid: number, tid: number, name: string, depth: number, calls: number, markers: number}} Thread
 * @typedef {object} Facts
 * @property {string} title
 * @property {string} tracer
 * @property {boolean} hasTime False for the counter clock.
 * @property {boolean} isTimed Calls have lengths.
 * @property {number} start
 * @property {number} end
 * @property {number} events
 * @property {number} lost
 * @property {boolean} isDamaged
 * @property {number} maxDepth
 * @typedef {Facts & {threads: Thread[]}} About
 * @typedef {{from: number, to: number}} Range
 * @typedef {{thread: number, row: number, start: number, length: number, flags: number, label: string}} Call
 * @typedef {Call & {count: number, weight: number}} Span A crowd has a count above 1, and the label of its longest.
 * @typedef {Range & {rows: Map<string, Span[]>}} Screen
 * @typedef {{from?: number, to?: number, thread?: number}} Scope
 * @typedef {{name: string, parent: Frame | null, children: Frame[], calls: number, weight: number}} Frame
 * @typedef {[name: string, ...figures: (number | null)[]]} Row Calls, total, self, min, p50, p99 and max.
 */

/**
 * @template T
 * @param {string} question
 * @param {Record<string, string | number>} query
 * @param {AbortSignal | null} signal
 * @returns {Promise<T>}
 */
async function ask(question, query = {}, signal = null) {
  const pairs = Object.entries(query).map(([key, value]) => [key, String(value)]);
  const response = await fetch(`${question}?${new URLSearchParams(pairs)}`, { signal }).catch((error) => {
    throw signal?.aborted
      ? error
      : new Error("elftrace view does not answer. Start it again, and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @returns {Promise<About>} */
export async function about() {
  /** @type {Facts & {threads: [number, number, number, string, number, number, number][]}} */
  const answer = await ask("about");
  const threads = answer.threads.map(([id, pid, tid, name, depth, calls, markers]) => {
    return { id, pid, tid, name, depth, calls, markers };
  });
  threads.sort((a, b) => a.pid - b.pid || a.tid - b.tid || a.id - b.id);
  return { ...answer, end: Math.max(answer.end, answer.start + 1), threads };
}

/** @type {(thread: number, row: number) => string} */
export const rowKey = (thread, row) => `${thread}.${row}`;

/**
 * @param {Range & {cells: number, lanes: string}} query
 * @returns {Promise<Screen>} Each row is in the order of its starts.
 */
export async function timeline(query) {
  /** @type {[string[], [number, number, number[]][]]} */
  const [labels, packed] = await ask("timeline", query);
  const rows = new Map();
  for (const [thread, row, numbers] of packed) {
    /** @type {Span[]} */
    const spans = [];
    for (let at = 0, start = 0; at < numbers.length; at += 6) {
      const [step, length, label, flags, count, weight] = numbers.slice(at, at + 6);
      start += step;
      spans.push({ thread, row, start, length, label: labels[label], flags, count, weight });
    }
    rows.set(rowKey(thread, row), spans);
  }
  return { from: query.from, to: query.to, rows };
}

/** @type {(scope: Scope, signal: AbortSignal) => Promise<{root: Frame, isCut: boolean}>} */
export async function flame(scope, signal) {
  /** @type {[string[], [number, number, number, number][], boolean]} */
  const [labels, packed, isCut] = await ask("flame", scope, signal);
  /** @type {Frame[]} */
  const frames = [];
  for (const [above, label, calls, weight] of packed) {
    const parent = frames.length > 0 ? frames[above] : null;
    /** @type {Frame} */
    const frame = { name: parent ? labels[label] : "all", parent, children: [], calls, weight };
    parent?.children.push(frame);
    frames.push(frame);
  }
  for (const frame of frames) frame.children.sort((a, b) => b.weight - a.weight);
  return { root: frames[0], isCut };
}

/** @type {(scope: Scope, signal: AbortSignal) => Promise<Row[]>} */
export const table = (scope, signal) => ask("table", scope, signal);

/** @type {(text: string, signal: AbortSignal) => Promise<{functions: [string, number][], markers: Call[]}>} */
export async function search(text, signal) {
  /** @type {[[string, number][], [string, number, number][]]} */
  const [functions, found] = await ask("search", { text }, signal);
  const markers = found.map(([label, thread, start]) => ({ thread, row: MARKERS, start, length: 0, flags: 0, label }));
  return { functions, markers };
}

/** @type {(name: string) => Promise<{source: string | null, calls: Call[]}>} */
export async function slowest(name) {
  /** @type {[string | null, number[][]]} */
  const [source, packed] = await ask("slowest", { name });
  const calls = packed.map(([thread, row, start, length, flags]) => ({
    thread,
    row,
    start,
    length,
    flags,
    label: name,
  }));
  return { source, calls };
}
