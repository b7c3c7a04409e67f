// The flame graph: callers above their callees, each as wide as its share and split by page size.

/**
 * @typedef {object} Call
 * @property {?Call} parent
 * @property {Call[]} callees
 * @property {string} name
 * @property {string} label
 * @property {number} samples
 * @property {Split} split
 * @property {number} share the percentage of the event
 * @property {number} left the percentage that lies before it
 * @property {number} depth
 */

const PLACEHOLDERS = new Map([
  ["[cut]", "Their callers are unknown: the stack was too deep, or led through code that cannot be unwound. " +
    "A JVM needs -XX:+PreserveFramePointer."],
  ["[no stack]", "No stack was recorded with these samples."],
]);
const FLAME = { row: 19, tallest: 200, narrowest: 2 }; // pixels, rows, pixels

/** @param {{calls: Array, functions: Array}} flame @returns {Call[]} parents first */
function decodeCalls(flame) {
  const calls = [];
  for (const [parentIndex, nameIndex, samples, split] of flame.calls) {
    const parent = calls[parentIndex] ?? null;
    const [name, shortened] = parent ? flame.functions[nameIndex] : ["all"];
    const share = sum(split, (part) => part[1]);
    const before = parent?.callees.at(-1);
    const left = before ? before.left + before.share : parent?.left ?? 0;
    split.sort(([a], [b]) => comparePages(a, b));
    const call = { parent, callees: [], name, label: shortened ?? name, samples, split, share, left,
      depth: parent ? parent.depth + 1 : 0 };
    parent?.callees.push(call);
    calls.push(call);
  }
  return calls;
}

/** Cuts the front first: the end of a scoped name says the most. @returns {string} */
function fitLabel(context, label, width) {
  const room = Math.floor(width / context.measureText("0").width);
  if (label.length <= room) return label;
  const last = label.slice(label.lastIndexOf("::") + 1).replace(/^:/, "");
  if (room < 3) return "";
  return last.length < room ? "…" + label.slice(1 - room).replace(/^…/, "") : last.slice(0, room - 1) + "…";
}

class FlameGraph {
  canvas = byId("flame");
  search = byId("flame-search");

  constructor() {
    addTooltip(this.canvas, (point) => this.describe(this.callAt(point)));
    this.canvas.onclick = (event) => this.zoomTo(this.callAt(pointerIn(this.canvas, event)));
    this.canvas.onkeydown = (event) => this.press(event);
    this.canvas.onfocus = () => this.canvas.matches(":focus-visible") && this.moveCursor(this.top);
    this.canvas.onblur = () => this.moveCursor(null);
    this.search.oninput = () => this.draw();
    byId("flame-reset").onclick = () => {
      this.canvas.focus({ preventScroll: true });
      this.zoomTo(this.calls[0]);
    };
    // Escape is for this chart while the focus is in it, and otherwise for the heat map.
    byId("calls").addEventListener("keydown", (event) => event.key === "Escape" && event.stopPropagation());
    painters.push(() => this.draw());
  }

  show({ flame }) {
    this.flame = flame;
    this.calls = decodeCalls(flame);
    this.top = this.calls[0];
    this.cursor = null;
    byId("calls").hidden = !this.top;
    byId("no-calls").hidden = Boolean(this.top);
    const cut = this.top?.callees.find((call) => call.name === "[cut]" && call.share >= 10);
    byId("flame-notes").textContent = [
      flame.isPartial && `Only the ${plural(flame.calls.length, "hottest call")} are drawn. A search counts the others too.`,
      cut && `Stacks with ${formatPercent(cut.share)} are cut. ${PLACEHOLDERS.get(cut.name)}`,
    ].filter(Boolean).join(" ");
    byId("flame-legend").replaceChildren(...(this.top?.split ?? []).map(([size]) => pageLabel(size)));
    this.draw();
  }

  /** @param {?Call} call */
  zoomTo(call) {
    if (!call) return;
    this.top = call;
    this.draw();
  }

  // The call that was zoomed to, with all its callers, and the callees that are wide enough to see.
  layOut() {
    const scale = this.canvas.clientWidth / (this.top.share || 1);
    const boxes = [];
    for (let call = this.top.parent; call; call = call.parent)
      boxes.unshift({ call, left: 0, width: this.canvas.clientWidth, isAbove: true });
    for (const waiting = [this.top]; waiting.length;) {
      const call = waiting.pop();
      if (call.share * scale < FLAME.narrowest || call.depth > this.top.depth + FLAME.tallest) continue;
      boxes.push({ call, left: (call.left - this.top.left) * scale, width: call.share * scale });
      for (const callee of call.callees) waiting.push(callee);
    }
    // Of a very deep chain of callers, only the nearest.
    this.firstDepth = Math.max(0, this.top.depth - FLAME.tallest);
    return boxes.filter((box) => box.call.depth >= this.firstDepth)
      .map((box) => ({ ...box, y: (box.call.depth - this.firstDepth) * FLAME.row }));
  }

  /**
   * The share of the functions that match, counting no sample twice. Calls that are not drawn are
   * known only by function, so where several have such calls, there may be only bounds.
   * @param {(name: string) => boolean} isWanted @param {number} drawn @returns {string}
   */
  matchedShare(isWanted, drawn) {
    const found = this.flame.functions.filter(([name]) => isWanted(name));
    if (!found.length) return this.flame.omittedFunctions ? "no match among the hottest functions" : "no match";
    if (found.length === 1) return `${formatPercent(found[0][2])} of all`;
    const least = Math.min(found.reduce((best, [, , share]) => Math.max(best, share), drawn), 100);
    const most = clamp(drawn + sum(found, ([, , , hidden]) => hidden), least, 100);
    const bounds = new Set([least, most].map(formatPercent));
    return `${[...bounds].join(" to ")} of all, in ${plural(found.length, "function")}`;
  }

  /** @returns {?Set<Call>} */
  findMatches() {
    const wanted = this.search.value.trim().toLowerCase();
    const isWanted = (name) => name.toLowerCase().includes(wanted);
    const matches = new Set(wanted && this.calls.filter((call) => call.parent && isWanted(call.name)));
    const covered = new Set();
    let drawn = 0;
    for (const call of this.calls) {
      if (matches.has(call) && !covered.has(call.parent)) drawn += call.share;
      if (matches.has(call) || covered.has(call.parent)) covered.add(call);
    }
    byId("flame-matched").textContent = wanted && this.matchedShare(isWanted, drawn);
    return wanted ? matches : null;
  }

  // One row of pixels that every call takes its colours from, so that they line up with its callees'.
  // Each call paints what its visible callees leave, at its right end.
  paintSizes(color) {
    const strip = new OffscreenCanvas(this.canvas.width || 1, 1);
    const context = strip.getContext("2d");
    const visible = new Set(this.boxes.map((box) => box.call));
    context.scale(devicePixelRatio, 1);
    for (const { call, left, width } of this.boxes.filter((box) => !box.isAbove)) {
      const rest = new Map(call.split);
      for (const callee of call.callees.filter((each) => visible.has(each)))
        for (const [size, share] of callee.split) rest.set(size, rest.get(size) - share);
      let from = left + width * (1 - sum([...rest.values()], (share) => share) / call.share);
      for (const [size, share] of rest) {
        const to = from + (width * share) / call.share;
        context.fillStyle = color(pageColorName(size));
        fillBox(context, from, 0, to, 1);
        from = to;
      }
    }
    return strip;
  }

  draw() {
    if (!this.top) return;
    const matches = this.findMatches();
    this.boxes = this.layOut();
    const height = this.boxes.reduce((lowest, box) => Math.max(lowest, box.y), 0) + FLAME.row;
    const { context, color } = prepareCanvas(this.canvas, height);
    const sizes = this.paintSizes(color);
    context.imageSmoothingEnabled = false;
    for (const { call, left, width, y, isAbove } of this.boxes) {
      const isFaded = matches ? !matches.has(call) : isAbove;
      const [from, right] = [Math.round(left), Math.round(left + width) - 1];
      context.globalAlpha = isFaded ? 0.16 : 0.55;
      context.drawImage(sizes, from * devicePixelRatio, 0, (right - from) * devicePixelRatio, 1,
        from, y, right - from, FLAME.row - 1);
      context.globalAlpha = 1;
      context.fillStyle = context.strokeStyle = color(isFaded && call !== this.cursor ? "--muted" : "--text");
      if (width > 20) context.fillText(fitLabel(context, call.label, width - 8), left + 4, y + 13);
      if (call === this.cursor) context.strokeRect(left + 0.5, y + 0.5, right - left - 1, FLAME.row - 2);
    }
    byId("flame-reset").disabled = !this.top.parent;
  }

  /** @param {{x: number, y: number}} point @returns {?Call} */
  callAt({ x, y }) {
    return this.boxes.find((box) => x >= box.left && x < box.left + box.width && y >= box.y && y < box.y + FLAME.row)?.call;
  }

  /** @param {?Call} call @returns {?Array<Node|string>} */
  describe(call) {
    return call && [
      element("b", {}, call.label),
      `${plural(call.samples, "sample")}, ${formatPercent(call.share)} of all`,
      ...call.split.map(([size, share]) => pageLabel(size, `${pageName(size)}: ${formatPercent((100 * share) / call.share)}`)),
      PLACEHOLDERS.get(call.name),
      call.label !== call.name && element("span", { className: "muted hint" }, call.name),
    ];
  }

  /** @param {?Call} call */
  moveCursor(call) {
    this.cursor = call;
    this.draw();
    const box = this.boxes.find((each) => each.call === call);
    if (box) revealPoint(this.canvas, box.y);
    showTooltipAt(this.canvas, box?.left, box?.y + FLAME.row, box && this.describe(call));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const call = this.cursor ?? this.top;
    const row = this.boxes.filter((box) => box.call.depth === call.depth).map((box) => box.call)
      .sort((a, b) => a.left - b.left);
    const below = this.boxes.filter((box) => box.call.parent === call).map((box) => box.call);
    const moves = {
      ArrowUp: call.parent,
      ArrowDown: call.callees.find((callee) => below.includes(callee)),
      ArrowLeft: row[row.indexOf(call) - 1],
      ArrowRight: row[row.indexOf(call) + 1],
      Enter: call,
      Escape: call,
    };
    if (!Object.hasOwn(moves, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    if (event.key === "Enter" || event.key === "Escape") this.top = event.key === "Enter" ? call : this.calls[0];
    this.moveCursor(moves[event.key] ?? call);
  }
}
