// Runs inside a page in Chromium. It uses the page as a person would and logs what it then sees, as
// lines of "seen VISIT NAME=VALUE", for html.bats to judge.

const seen = (name, value) => console.log(`seen ${location.hash.slice(1)} ${name}=${value} .`);
const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];

function columnOf(table, title) {
  const index = findAll(`#${table} th`).findIndex((header) => header.textContent === title);
  return findAll(`#${table} tbody tr`).map((row) => row.cells[index].textContent);
}

function clickTitle(table, title) {
  findAll(`#${table} th button`).find((button) => button.textContent === title).click();
}

function point(selector, type, x, y) {
  const box = find(selector).getBoundingClientRect();
  find(selector).dispatchEvent(
    new PointerEvent(type, { bubbles: true, clientX: box.left + x, clientY: box.top + y }));
}

// The first tooltip on the way down from a point.
function hover(selector, x, top) {
  for (let y = top; y < top + 200; y++) {
    point(selector, "pointermove", x, y);
    if (!find("#tooltip").hidden) return tooltip();
  }
  return "nothing";
}

// How many pixels of the heat map lean to red (channel 0, base pages) or to blue (2, huge pages).
function pixelsOf(channel) {
  const { width, height } = find("#heatmap");
  const copy = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  copy.drawImage(find("#heatmap"), 0, 0);
  const { data } = copy.getImageData(0, 0, width, height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4)
    count += data[at + 3] === 255 && data[at + channel] > data[at + 2 - channel] + 40;
  return count;
}

function useTables() {
  seen("mappings", columnOf("mappings", "Mapping").join("|"));
  seen("functions", columnOf("functions", "Function").join("|"));
  seen("sizes", columnOf("sizes", "Page size").join("|"));
  seen("first by share", columnOf("mappings", "Size")[0]);
  clickTitle("mappings", "Size");
  seen("first by size", columnOf("mappings", "Size")[0]);
  if (find("#chosen")) {
    clickTitle("chosen", "Time (s)");
    find("#chosen .more button").click();
    seen("times", columnOf("chosen", "Time (s)").join(" "));
  }
  clickTitle("sizes", "Share");
  seen("sizes reversed", columnOf("sizes", "Page size").join("|"));
}

const shares = () => findAll(".band b").map((share) => parseFloat(share.textContent.replace("<0.1", "0")));
const total = () => shares().reduce((a, b) => a + b).toFixed(1);
const tooltip = () => find("#tooltip").innerText.replaceAll("\n", "|");
const press = (key, more = {}) =>
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, ...more }));

function useCharts() {
  seen("band total", total());
  seen("base pixels", pixelsOf(0));
  seen("huge pixels", pixelsOf(2));
  seen("timeline", hover("#timeline", 400, 20));

  findAll(".band")[shares().indexOf(Math.max(...shares()))].click();
  seen("bands alone", shares().length);
  seen("share alone", total());
  seen("base pixels alone", pixelsOf(0));
  seen("hover", hover("#heatmap", 400, 1));

  const width = find("#heatmap").clientWidth;
  point("#heatmap", "pointerdown", width * 0.3, 10);
  point("#heatmap", "pointermove", width * 0.6, 200);
  seen("selection shown", !find("#selection").hidden);
  point("#heatmap", "pointerup", width * 0.6, 200);
  seen("share zoomed", total());
  dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
  seen("share after escape", total());
  find("#zoom-out").click();
  seen("share zoomed out", total());

  point("#timeline", "pointerdown", 0, 20);
  point("#timeline", "pointerup", (width - 112) / 2, 30);
  seen("share of half the time", total());
  press("Escape");

  // The two clicks of a double one.
  for (const detail of [1, 2]) findAll(".band").at(-1).dispatchEvent(new MouseEvent("click", { detail }));
  press("Escape");
  seen("zoomed after a double click and escape", !find("#zoom-out").disabled);
}

function useKeyboard() {
  find(".band").focus();
  find(".band").click();
  seen("focus after a name", document.activeElement.id);
  press("Escape");
  press("Home");
  seen("read at home", tooltip());
  for (let step = 0; step < 5; step++) press("ArrowRight", { shiftKey: true });
  seen("read further on", tooltip());
  press("Enter");
  seen("share zoomed by keys", total());
  seen("focus after enter", document.activeElement.id);
  press("Escape");
}

function measure() {
  const isCut = (node) => node.scrollWidth > node.clientWidth + 1;
  const cut = [document.documentElement, ...findAll("#sizes .scroll, #summaries .scroll, .band .link")].filter(isCut);
  seen("cut", cut.filter((node) => !node.textContent.includes("onerror") || node.tagName === "HTML")
    .map((node) => node.className || node.tagName).join("|"));
}

function useCopyButtons() {
  const copied = [];
  Object.defineProperty(navigator, "clipboard", { value: { writeText: (text) => copied.push(text) } });
  for (const button of findAll(".literal button")) button.click();
  seen("copied", copied.join("|"));
}

function useThemes() {
  const background = () => getComputedStyle(document.body).backgroundColor;
  const before = background();
  find("#theme").click();
  seen("theme changes", background() !== before);
}

seen("text", find("main").innerText.replaceAll("\n", "|"));
seen("rounds charts", findAll("canvas.rounds").filter((canvas) => canvas.width > 300).length);
measure();
useCopyButtons();
if (["#wide", "#filtered"].includes(location.hash)) {
  for (const use of [useTables, useCharts, useKeyboard, useThemes]) use();
}
seen("foreign elements", findAll("img, iframe, a, svg").length + document.scripts.length - 3);
seen("requests", performance.getEntriesByType("resource").length);
seen("finished", true);
