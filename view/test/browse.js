// Uses the page in headless Chromium, as a person would. tests/tests/tracing/viewer.rs starts the servers.
//
// Usage: node browse.js REPORT_JSON GRAPH_URL FUNCTION_URL PROFILE_URL EMPTY_URL COUNTER_URL LOSSY_URL
// The traces are of testdata/tracing/viewed.c, and the report is that of the first.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [reportPath, graph, entries, profile, empty, counter, lossy] = process.argv.slice(2);
/** @type {{name: string, calls: number, max_ns: number}[]} */
const report = JSON.parse(readFileSync(reportPath, "utf8")).functions;
const MARKUP = "<img src=x onerror=alert(1)>";

const browser = await chromium.launch({
  executablePath: execSync("command -v chromium", { encoding: "utf8" }).trim(),
  chromiumSandbox: process.getuid?.() !== 0,
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, colorScheme: "light" });
page.setDefaultTimeout(60_000);

/** @type {string[]} */
const faults = [];
let base = "";
page.on("console", (message) => faults.push(`console: ${message.text()}`));
page.on("pageerror", (error) => faults.push(`error: ${error.stack}`));
page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`));
page.on("request", (request) => request.url().startsWith(base) || faults.push(`request: ${request.url()}`));

/** Waits until all is loaded and drawn. */
async function settle() {
  await page.locator("[aria-busy=true]").first().waitFor({ state: "detached" });
  await page.evaluate(() => new Promise(requestAnimationFrame));
  assert.deepEqual(faults, []);
  assert.equal(await page.textContent("#problem"), "");
}

/** @param {string} url */
async function open(url) {
  base = url.split("#")[0];
  await page.goto(url);
  await settle();
}

/** What the address holds after `act`, which has to change it. @param {() => Promise<unknown>} act */
async function after(act) {
  const before = page.url();
  await act();
  await page.waitForURL((url) => url.href !== before);
  await settle();
  const state = Object.fromEntries(new URLSearchParams(new URL(page.url()).hash.slice(1)));
  const [, , start, length] = (state.call ?? "").split(".").map(Number);
  return { name: state.name, from: Number(state.from), to: Number(state.to), start, length };
}

/** How many pixels of a canvas have a colour, and are not grey. @param {string} id */
const coloured = (id) =>
  page.$eval(`canvas#${id}`, (/** @type {HTMLCanvasElement} */ canvas) => {
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d", { willReadFrequently: true });
    copy?.drawImage(canvas, 0, 0);
    const data = copy?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    let count = 0;
    for (let at = 0; at < data.length; at += 4) {
      const channels = [data[at], data[at + 1], data[at + 2]];
      if (data[at + 3] > 99 && Math.max(...channels) - Math.min(...channels) > 35) count++;
    }
    return count;
  });

/** Points down the middle of a canvas until the tooltip has `text`. @type {(id: string, text: string) => Promise<number>} */
async function pointAt(id, text) {
  const box = await page.locator(`#${id}`).boundingBox();
  assert(box);
  for (let y = box.y + 4; y < box.y + box.height; y += 12) {
    await page.mouse.move(box.x + box.width / 2, y);
    if ((await page.textContent("#tooltip"))?.includes(text)) return y;
  }
  assert.fail(`no tooltip of #${id} has ${text}`);
}

/** @param {number} number */
const column = (number) => page.locator(`#functions td:nth-child(${number})`).allTextContents();

/** @param {string} text */
async function goTo(text) {
  await page.keyboard.press("/");
  await page.fill("#search", text);
  await page.locator("#found [role=option]").first().waitFor();
  await page.waitForURL(/search=/);
  return after(() => page.keyboard.press("Enter"));
}

async function showsTheWholeTrace() {
  await open(graph);
  assert.match(`${await page.textContent("#facts")}`, /^function_graph · [\d,]+ events · 3 threads/);
  assert((await coloured("lanes")) > 10_000 && (await coloured("flames")) > 10_000);
  const calls = (await column(2)).map((text) => Number(text.replaceAll(",", "")));
  const rows = (await column(1)).map((name, index) => [name, calls[index]]);
  assert.deepEqual(
    rows,
    report.map(({ name, calls }) => [name, calls]),
  );
  await pointAt("flames", "100.0% of all");
}

async function sortsTheTable() {
  await after(() => page.click("th >> text=Calls"));
  assert.equal((await column(1))[0], "leaf");
  await after(() => page.click("th >> text=Calls"));
  assert.equal((await column(1)).at(-1), "leaf");
}

async function zoomsAndPans() {
  await page.mouse.move(600, 300);
  const wheeled = await after(() => page.mouse.wheel(0, -200));
  const keyed = await after(() => page.keyboard.press("w"));
  assert(wheeled.from < keyed.from && keyed.to < wheeled.to);
  /** @type {(y: number, from: number, to: number) => Promise<void>} */
  const drag = async (y, from, to) => {
    await page.mouse.move(from, y);
    await page.mouse.down();
    await page.mouse.move(to, y);
    await page.mouse.up();
  };
  /** @type {(found: number, expected: number) => void} */
  const assertNear = (found, expected) => assert(Math.abs(found - expected) < 9, `${found} is not ${expected}`);
  const length = keyed.to - keyed.from;
  const dragged = await after(() => drag(300, 600, 300));
  assertNear(dragged.from, keyed.from + length / 4);
  const marked = await after(() => drag(66, 300, 600));
  assertNear(marked.from, dragged.from + length / 4);
  assertNear(marked.to, dragged.from + length / 2);
  assert.match(`${await page.textContent("#table-note")}`, /in view$/);
  assertNear((await after(() => page.goBack())).from, dragged.from);
  await after(() => page.keyboard.press("0"));
  assert.match(`${await page.textContent("#table-note")}`, /the whole trace$/);
}

async function findsTheSlowestCall() {
  const lit = await coloured("lanes");
  await after(() => page.fill("#search", "HANDL"));
  assert.deepEqual(await column(1), ["handle"]);
  assert((await coloured("lanes")) < lit);
  const slowest = await after(() => page.keyboard.press("Enter"));
  assert.equal(slowest.length, report.find(({ name }) => name === "handle")?.max_ns);
  assert(slowest.from <= slowest.start && slowest.start + slowest.length <= slowest.to);
  assert(slowest.to - slowest.from < 1.5 * slowest.length);

  const selected = await page.textContent("#selected");
  await page.reload();
  await settle();
  assert.equal(await page.textContent("#selected"), selected);
  const second = await after(() => page.keyboard.press("n"));
  assert(second.length <= slowest.length && second.start !== slowest.start);

  const parse = await after(() => page.click("tr:has(td[title=parse]) >> text=slowest"));
  assert.equal(parse.length, report.find(({ name }) => name === "parse")?.max_ns);
  await after(() => page.keyboard.press("Escape"));
  const y = await pointAt("lanes", "parse");
  assert.equal((await after(() => page.mouse.click(600, y))).name, "parse");
}

async function keepsNamesAsText() {
  assert.equal((await goTo("<img")).name, MARKUP);
  await pointAt("lanes", MARKUP);
  assert.match(`${await page.textContent("#selected")}`, /^<img src=x onerror=alert\(1\)>.* in <b>worker<\/b> \d+/);
  assert.equal((await goTo("alert(77)")).name, "<script>alert(77)</script>");
  await pointAt("lanes", "<script>alert(77)</script>");
  assert.deepEqual([await page.locator("img").count(), await page.locator("script").count()], [1, 1]);
}

async function turnsDark() {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.click("#theme");
  await settle();
  assert.notEqual(await background(), light);
}

async function showsOtherTraces() {
  await open(entries);
  assert.deepEqual(await page.locator("th").allTextContents(), ["Function", "Calls", ""]);
  assert.equal((await goTo("parse")).name, "parse");
  assert((await coloured("lanes")) > 0);

  await open(profile);
  assert.deepEqual((await column(1)).sort(), report.map(({ name }) => name).sort());
  assert(await page.isHidden("#timeline"));

  await open(empty);
  assert.match(`${await page.innerText("#notice")}`, /no calls/);

  await open(counter);
  await pointAt("lanes", "ticks");

  await open(`${lossy}#from=nonsense&to=9&call=9.9.9.9.9&thread=99&sort=what`);
  assert.match(`${await page.textContent("#warning")}`, /^[\d,]+ lost events$/);
}

try {
  await showsTheWholeTrace();
  await sortsTheTable();
  await zoomsAndPans();
  await findsTheSlowestCall();
  await keepsNamesAsText();
  await turnsDark();
  await showsOtherTraces();
  console.log("all seen");
} finally {
  await browser.close();
}
