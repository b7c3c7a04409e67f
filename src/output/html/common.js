// What every part of the page uses: the data, elements, number formats, colours and the tooltip.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// Names come from the profiled program. They enter the page only through here, as text nodes.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null && child !== false));
  return node;
}

const sum = (items, valueOf) => items.reduce((total, item) => total + valueOf(item), 0);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

const formatCount = (count) => count.toLocaleString("en-US");
const plural = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const formatAddress = (address) => "0x" + BigInt.asUintN(64, address).toString(16);

// Rounding never turns a little into none, or nearly all into all.
function formatPercent(percent) {
  if (percent >= 99.95 && percent < 100 - 1e-9) return "99.9%";
  return percent > 0 && percent < 0.05 ? "<0.1%" : percent.toFixed(1) + "%";
}

function formatSize(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes) / 10), 0, 6);
  const value = bytes / 1024 ** power;
  return Number(value.toFixed(value < 10 ? 1 : 0)) + "BKMGTPE"[power];
}

// With enough decimals to tell apart times that lie `step` seconds apart.
function formatTime(seconds, step) {
  return seconds.toFixed(clamp(Math.ceil(-Math.log10(step) - 1e-9), 0, 6)) + " s";
}

// A page size is a number of bytes, or 0 if it is unknown.
const pageName = (size) => (size ? formatSize(size) : "unknown");
const comparePages = (a, b) => (a || Infinity) - (b || Infinity) || 0;

function pageColorName(size) {
  if (!size) return "--unknown";
  if (size <= data.basePageSize) return "--base";
  if (size < data.pmdSize) return "--between";
  return size > data.pmdSize ? "--giant" : "--pmd";
}

function colored(className, size) {
  const node = element("span", { className });
  node.style.background = `var(${pageColorName(size)})`;
  return node;
}

const pageLabel = (size, text = pageName(size)) =>
  element("span", {}, colored("swatch", size), text);

// Sizes and clears a canvas. It is then drawn on in CSS pixels, with the theme's colours.
function prepareCanvas(canvas, height) {
  const width = canvas.clientWidth;
  canvas.style.height = height + "px";
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = '11px ui-monospace, "DejaVu Sans Mono", monospace';
  const style = getComputedStyle(canvas);
  const colors = new Map();
  const color = (name) => {
    if (!colors.has(name)) colors.set(name, style.getPropertyValue(name));
    return colors.get(name);
  };
  return { context, color };
}

// Edges fall on device pixels, so that neighbours neither overlap nor leave a seam.
function fillBox(context, left, top, right, bottom) {
  const snap = (value) => Math.round(value * devicePixelRatio) / devicePixelRatio;
  context.fillRect(snap(left), snap(top), snap(right) - snap(left), snap(bottom) - snap(top));
}

function pointerIn(node, event) {
  const box = node.getBoundingClientRect();
  return { x: event.clientX - box.left, y: event.clientY - box.top };
}

// Shows the lines beside the pointer; with none, hides the tooltip.
function showTooltip(event, lines) {
  const tooltip = byId("tooltip");
  tooltip.hidden = !lines;
  if (!lines) return;
  tooltip.replaceChildren(...lines.filter(Boolean).map((line) => element("div", {}, line)));
  const beside = (at, size, room) => Math.max(0, at + size + 28 > room ? at - size - 14 : at + 14);
  tooltip.style.left = "0";
  tooltip.style.left = beside(event.clientX, tooltip.offsetWidth, innerWidth) + "px";
  tooltip.style.top = beside(event.clientY, tooltip.offsetHeight, innerHeight) + "px";
}

function addTooltip(node, linesAt) {
  node.onpointermove = (event) => showTooltip(event, linesAt(pointerIn(node, event)));
  node.onpointerleave = (event) => showTooltip(event, null);
}

// Scrolls the window as little as it takes to show a height within a node, and some room around it.
function revealPoint(node, y) {
  const at = node.getBoundingClientRect().top + y;
  const margin = Math.min(48, innerHeight / 4);
  scrollBy(0, at - clamp(at, margin, innerHeight - margin));
}

// Shows the lines beside a point of a node, for those who use the keyboard.
function showTooltipAt(node, x, y, lines) {
  const box = node.getBoundingClientRect();
  showTooltip({ clientX: box.left + x, clientY: box.top + y }, lines);
}

// Each is called when the theme or the width of the page changes.
const painters = [];
const repaint = () => painters.forEach((paint) => paint());
