// The heat map's zoom, tooltips, and use by pointer and keyboard.

/** @typedef {{left: number, right: number, top: number, bottom: number}} Box */

const BAND_HEADER = 20;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function bandName(band) {
  if (band.region && !band.region.folded) return band.region.name;
  return plural(sum(band.parts, (part) => part.region.folded || 1), "other mapping");
}

// What tells one "anonymous" from another.
function bandDetails(band, withStart) {
  const { pid, size, start } = band.region ?? {};
  const extent = size && formatSize(size) + (withStart && start ? ` at ${start}` : "");
  return [extent, pid && `pid ${pid}`].filter(Boolean).join(", ");
}

function tallyLines(layout, timeBin, tally, total) {
  const [from, to] = [timeBin, timeBin + 1].map((bin) => layout.timeAt(layout.binColumn(bin)));
  const times = `${formatTime(from, (to - from) / 10)} to ${formatTime(to, (to - from) / 10)}`;
  if (!tally) return [times, "no samples"];
  const pages = [...tally.pages].sort((a, b) => b[1] - a[1]).map(([page, weight]) => {
    const name = [pageName(page.size), page.kind, page.kernel && "(kernel)"].filter(Boolean);
    return pageLabel(page.size, `${name.join(" ")}: ${formatPercent((100 * weight) / tally.weight)}`);
  });
  const share = formatPercent((100 * tally.weight) / total);
  return [times, `${plural(tally.samples, "sample")}, ${share} of all`, ...pages];
}

/** @param {HTMLElement} node @param {?Box} box */
function placeSelection(node, box) {
  node.hidden = !box;
  if (!box) return;
  Object.assign(node.style, {
    left: box.left + "px",
    top: box.top + "px",
    width: box.right - box.left + "px",
    height: box.bottom - box.top + "px",
  });
}

class HeatMap {
  canvas = byId("heatmap");

  constructor() {
    const timeline = byId("timeline");
    addTooltip(this.canvas, (point) => (this.dragged ? null : this.describePoint(point)));
    addTooltip(timeline, (point) => (this.dragged ? null : this.describeTime(point)));
    for (const chart of [this.canvas, timeline]) {
      chart.onpointerdown = (event) => {
        if (event.button === 0) this.dragged = { chart, start: pointerIn(this.canvas, event) };
      };
      chart.ondblclick = () => this.zoomOut();
    }
    addEventListener("pointermove", (event) => this.dragged && this.select(this.dragBox(event)));
    addEventListener("pointerup", (event) => this.endDrag(event));
    addEventListener("pointercancel", () => this.deselect());
    addEventListener("keydown", (event) => event.key === "Escape" && this.total && this.zoomOut());
    this.canvas.onkeydown = (event) => this.press(event);
    this.canvas.onfocus = () => this.canvas.matches(":focus-visible") && this.moveCursor(0, 0, false);
    this.canvas.onblur = () => this.dragged || this.deselect();
    byId("zoom-out").onclick = () => this.zoomOut();
    painters.push(() => this.draw());
  }

  show(event) {
    this.event = event;
    this.views = [wholeView(event.heat)];
    this.total = sum(this.views[0].parts, (part) => sum(part.cells, (cell) => cell.weight));
    byId("charts").hidden = !this.total;
    this.draw();
  }

  zoomTo(view) {
    // A view lies within the last, so it is the same unless it has less time or fewer cells.
    const extent = ({ from, to, parts }) => `${to - from} ${sum(parts, (part) => part.cells.length)}`;
    if (view && extent(view) !== extent(this.views.at(-1))) this.views.push(view);
    this.draw();
  }

  zoomOut() {
    if (this.views.length > 1 && !this.dragged) this.views.pop();
    this.draw();
  }

  draw() {
    if (!this.total) return;
    // The names and the button may go, and the focus must not go with them.
    const hadFocus = byId("charts").contains(document.activeElement);
    const byKeyboard = hadFocus && document.activeElement.matches(":focus-visible");
    const header = byId("bands").offsetWidth === this.canvas.offsetWidth ? BAND_HEADER : 0;
    const width = Math.max(this.canvas.clientWidth - ADDRESS_GUTTER, 40);
    const layout = (this.layout = layOut(this.event.heat, this.views.at(-1), width, header));
    const canvas = prepareCanvas(this.canvas, layout.height + AXIS_HEIGHT);
    this.rows = listBinRows(layout);
    this.cursor = null;
    drawBins(canvas, layout);
    drawAddresses(canvas, layout);
    drawTimeAxis(canvas, layout);
    drawTimeline(layout, this.event.countsHuge);
    this.drawLabels(header);
    this.deselect();
    if (hadFocus) this.canvas.focus({ preventScroll: true });
    if (byKeyboard) this.moveCursor(0, 0, false);
  }

  drawLabels(header) {
    const { layout } = this;
    const scope = this.views.length > 1 ? "of what is shown below" : "over time";
    byId("timeline-label").replaceChildren(
      "Page sizes",
      element("span", { className: "muted hint" }, scope));
    byId("bands").replaceChildren(...layout.bands.map((band) => this.bandLabel(band, header)));
    const sizes = [...layout.timeline.values()].flatMap((tally) => [...tally.pages.keys()]);
    byId("legend").replaceChildren(
      ...[...new Set(sizes.map((page) => page.size))].sort(comparePages).map((size) => pageLabel(size)));
    byId("zoom-out").disabled = this.views.length === 1;
  }

  bandLabel(band, header) {
    const title = `${bandName(band)}\n${bandDetails(band, true)}`;
    const hasRoom = header > 0 || band.bottom - band.top >= 32;
    const label = element("button", { className: "band", title },
      element("span", {},
        element("span", { className: "link" }, bandName(band).replace(/^\/.*\/(?=.)/, "")),
        hasRoom && element("span", { className: "muted" }, bandDetails(band, false))),
      element("b", { className: "number" }, formatPercent((100 * band.weight) / this.total)));
    label.style.top = band.rule + "px";
    // The second click of a double one would land on another name.
    label.onclick = (event) => event.detail < 2 && this.layout.bands.length > 1 &&
      this.zoomTo({ ...this.layout.view, parts: band.parts });
    return label;
  }

  tallyAt({ run, rowBin }, timeBin) {
    return run.bins.get(rowBin * this.layout.timeBins + timeBin);
  }

  describeBin(row, timeBin) {
    const { band, run, rowBin } = row;
    const lines = [element("b", {}, bandName(band)), bandDetails(band, true)];
    if (run.first !== NO_ROW) {
      const { first, last } = binRows(band, run, rowBin);
      const [start, end] = [first, last + 1].map((each) => rowAddress(band.region, each));
      const range = `${formatAddress(start)}-${formatAddress(end)} (${formatSize(Number(end - start))})`;
      lines.push(element("span", { className: "address" }, range));
    } else if (band.region && !band.region.folded) {
      lines.push("somewhere in it: these samples have no address");
    }
    return [...lines, ...tallyLines(this.layout, timeBin, this.tallyAt(row, timeBin), this.total)];
  }

  describePoint({ x, y }) {
    const row = x < this.layout.width && this.rows.find((each) => y >= each.top && y < each.bottom);
    const timeBin = this.layout.binAt(x);
    return row && this.tallyAt(row, timeBin) ? this.describeBin(row, timeBin) : null;
  }

  describeTime({ x }) {
    const timeBin = this.layout.binAt(x);
    const tally = x < this.layout.width && this.layout.timeline.get(timeBin);
    if (!tally) return null;
    const huge = this.event.countsHuge ? tally.hugePercent() : null;
    return [
      huge !== null && element("b", {}, `${formatPercent(huge)} on huge pages`),
      ...tallyLines(this.layout, timeBin, tally, this.total),
    ];
  }

  /** @param {?Box} box */
  select(box) {
    placeSelection(byId("selection"), box);
    placeSelection(byId("time-selection"),
      box && { ...box, top: TIMELINE.top, bottom: TIMELINE.top + TIMELINE.height });
  }

  deselect() {
    this.dragged = null;
    this.select(null);
    byId("tooltip").hidden = true;
  }

  /**
   * A drag along one axis takes in the whole of the other; a mere click gives null.
   * @param {PointerEvent} event @returns {?Box}
   */
  dragBox(event) {
    const { width, height } = this.layout;
    const [{ chart, start }, end] = [this.dragged, pointerIn(this.canvas, event)];
    const span = (a, b, limit) =>
      Math.abs(a - b) < 6 ? null : [Math.min(a, b), Math.max(a, b)].map((at) => clamp(at, 0, limit));
    const across = span(start.x, end.x, width);
    const down = chart === this.canvas ? span(start.y, end.y, height) : null;
    if (!across && !down) return null;
    const [[left, right], [top, bottom]] = [across ?? [0, width], down ?? [0, height]];
    return { left, right, top, bottom };
  }

  endDrag(event) {
    if (!this.dragged) return;
    const box = this.dragBox(event);
    this.deselect();
    if (box) this.zoomTo(viewWithin(this.layout, box));
  }

  heaviestBin() {
    let best = { row: 0, timeBin: 0, weight: 0 };
    this.rows.forEach((each, row) => {
      for (let timeBin = 0; timeBin < this.layout.timeBins; timeBin++) {
        const weight = this.tallyAt(each, timeBin)?.weight ?? 0;
        if (weight > best.weight) best = { row, timeBin, weight };
      }
    });
    return best;
  }

  /**
   * From the anchor to the cursor. As with a drag, one axis alone takes in the whole of the other.
   * @returns {Box}
   */
  cursorBox() {
    const { layout, anchor, cursor } = this;
    const ordered = (name) => [anchor[name], cursor[name]].sort((a, b) => a - b);
    const [[left, right], [top, bottom]] = [ordered("timeBin"), ordered("row")];
    const [allTimes, allRows] = [left === right && top < bottom, top === bottom && left < right];
    return {
      left: allTimes ? 0 : layout.binLeft(left),
      right: allTimes ? layout.width : layout.binLeft(right + 1),
      top: allRows ? 0 : this.rows[top].top,
      bottom: allRows ? layout.height : this.rows[bottom].bottom,
    };
  }

  moveCursor(across, down, selects) {
    const { row, timeBin } = this.cursor ?? (this.anchor = this.heaviestBin());
    this.cursor = {
      row: clamp(row + down, 0, this.rows.length - 1),
      timeBin: clamp(timeBin + across, 0, this.layout.timeBins - 1),
    };
    if (!selects) this.anchor = this.cursor;
    this.select(this.cursorBox());
    const at = this.rows[this.cursor.row];
    revealPoint(this.canvas, (at.top + at.bottom) / 2);
    showTooltipAt(this.canvas, this.layout.binLeft(this.cursor.timeBin + 1), at.bottom,
      this.describeBin(at, this.cursor.timeBin));
  }

  // Without a selection, it zooms to half of the time around the cursor.
  zoomToCursor() {
    const { layout } = this;
    const box = this.cursorBox();
    const from = clamp(box.left - layout.width / 4, 0, layout.width / 2);
    const half = { left: from, right: from + layout.width / 2, top: 0, bottom: layout.height };
    const { left, right, top, bottom } = this.anchor === this.cursor ? half : box;
    const edge = 0.01; // or the bins that merely touch it would come along
    this.zoomTo(viewWithin(layout, { left: left + edge, right: right - edge, top: top + edge, bottom: bottom - edge }));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const move = { ...ARROWS, Home: [-Infinity, 0], End: [Infinity, 0], PageUp: [0, -10], PageDown: [0, 10] }[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey || (!move && event.key !== "Enter")) return;
    event.preventDefault();
    if (move) this.moveCursor(...move, event.shiftKey);
    else if (this.cursor) this.zoomToCursor();
  }
}
