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

// How many pixels of a chart lean to red (channel 0, base pages) or to blue (2, huge pages).
function pixelsOf(channel, chart = "#heatmap") {
  const { width, height } = find(chart);
  const copy = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  copy.fillStyle = "white";
  copy.fillRect(0, 0, width, height);
  copy.drawImage(find(chart), 0, 0);
  const { data } = copy.getImageData(0, 0, width, height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4)
    count += data[at + channel] > data[at + 2 - channel] + 40;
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
  document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true, ...more }));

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

function useSmallWindow() {
  find("#heatmap").focus();
  const positions = new Set();
  let outside = 0;
  for (const key of [...Array(30).fill("PageUp"), ...Array(30).fill("PageDown"), "ArrowUp"]) {
    press(key);
    const { top, bottom } = find("#selection").getBoundingClientRect();
    outside += top < 0 || bottom > innerHeight;
    positions.add(scrollY);
  }
  seen("cursor outside", outside);
  seen("window moved", positions.size > 1);

  for (let count = 0; count < 30; count++) press("Enter");
  const picture = () => find("#heatmap").toDataURL();
  let [steps, idle] = [0, 0];
  for (; !find("#zoom-out").disabled; steps++) {
    const before = picture();
    press("Escape");
    idle += picture() === before;
  }
  seen("steps back", steps);
  seen("idle steps back", idle);
}

function search(words) {
  find("#flame-search").value = words;
  find("#flame-search").dispatchEvent(new Event("input"));
  return find("#flame-matched").textContent;
}

function useManyCalls() {
  for (const words of ["needle", "handle", "e", "nothing"]) seen(`found ${words}`, search(words));
  const types = findAll("#details .card").find((card) => card.querySelector("h2").textContent === "Types");
  seen("type colours", [...types.querySelectorAll(".bar span")].map((part) => part.style.background).join("|"));
}

function useDiff() {
  seen("sortable tables", findAll("table").map((table) => Boolean(table.querySelector("th button"))).join(" "));
  const overall = () => findAll("#summaries td:first-child").map((cell) => cell.textContent).join("|");
  seen("overall", overall());
  for (const title of findAll("#summaries th, #summaries th button")) title.click();
  seen("overall after clicks", overall());
}

function useFlameGraph() {
  const width = find("#flame").clientWidth;
  const [base, huge] = [0, 2].map((channel) => pixelsOf(channel, "#flame"));
  seen("flame huge", ((100 * huge) / (base + huge)).toFixed(1));
  seen("flame root", hover("#flame", width / 2, 1));

  find("#flame-search").focus();
  seen("search takes keys", press("a"));
  seen("flame matched", search("MAIN"));

  find("#flame").focus();
  press("Escape");
  const path = [];
  for (let depth = 0; depth < 4; depth++) {
    press("ArrowDown");
    path.push(find("#tooltip b").textContent);
  }
  seen("flame path", path.join(";"));
  press("Enter");
  seen("flame zoomed", !find("#flame-reset").disabled);
  find("#flame-reset").click();
  seen("flame zoomed after reset", !find("#flame-reset").disabled);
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
seen("columns", findAll("#mappings th").filter((title) => title.offsetWidth).map((title) => title.textContent).join("|"));
measure();
useCopyButtons();
({ "#small": useSmallWindow, "#calls": useManyCalls, "#diff": useDiff })[location.hash]?.();
if (["#wide", "#filtered"].includes(location.hash)) {
  for (const use of [useTables, useCharts, useKeyboard, useFlameGraph, useThemes]) use();
}
seen("foreign elements", findAll("img, iframe, a, svg").length + document.scripts.length - 3);
seen("requests", performance.getEntriesByType("resource").length);
seen("finished", true);
