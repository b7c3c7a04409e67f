// The heat map and, on the same time axis and for the same samples, the share of each page size.

const ADDRESS_GUTTER = 132;
const AXIS_HEIGHT = 20;
const TIMELINE = { top: 6, height: 56, margin: 6 };

const columnTime = (column) => report.startTime + column * report.columnTime;

function bandName(band) {
  if (band.region && !band.region.folded) return band.region.name;
  return plural(sum(band.parts, (part) => part.region.folded || 1), "other mapping");
}

function drawBins({ context, color }, layout) {
  const runs = layout.bands.flatMap((band) => band.runs);
  // By area, or a bin that holds a whole mapping would outshine the fine bins of a hotter one.
  const density = (run, bin) => (bin.weight * run.binCount) / run.height;
  const weights = runs.flatMap((run) => [...run.bins.values()].map((bin) => density(run, bin)));
  weights.sort((a, b) => a - b);
  // A logarithmic scale, on which a few very hot bins do not leave all the others pale.
  const [least, most] = [0.05, 0.98].map((rank) => weights[Math.floor((weights.length - 1) * rank)]);
  const heat = (weight) => (most > least ? Math.log(weight / least) / Math.log(most / least) : 1);
  for (const run of runs) {
    context.globalAlpha = 1;
    context.fillStyle = color("--well");
    fillBox(context, 0, run.top, layout.width, run.top + run.height);
    const binTop = (rowBin) => run.top + (rowBin * run.height) / run.binCount;
    for (const [key, bin] of run.bins) {
      const [rowBin, timeBin] = [Math.floor(key / layout.timeBins), key % layout.timeBins];
      context.globalAlpha = 0.26 + 0.74 * clamp(heat(density(run, bin)), 0, 1);
      context.fillStyle = color(pageColorName(bin.heaviestPage().size));
      fillBox(context, layout.binLeft(timeBin), binTop(rowBin), layout.binLeft(timeBin + 1),
        binTop(rowBin + 1));
    }
  }
  context.globalAlpha = 1;
}

function drawAddresses({ context, color }, layout) {
  context.fillStyle = color("--line");
  for (const band of layout.bands) {
    const y = band.top - (BAND_GAP + 1) / 2;
    fillBox(context, 0, y, layout.width + ADDRESS_GUTTER, y + 1);
  }
  context.fillStyle = color("--muted");
  context.strokeStyle = color("--unknown");
  context.setLineDash([3, 4]);
  for (const band of layout.bands.filter((each) => each.region && !each.region.folded)) {
    for (const run of band.runs) {
      const label = (text, y) => context.fillText(text, layout.width + 8, y, ADDRESS_GUTTER - 8);
      const address = (row) => formatAddress(rowAddress(band.region, row));
      label(run.first === NO_ROW ? "no address" : address(run.first), run.top + 8);
      if (run.first !== NO_ROW && run.height >= 30) label(address(run.last + 1), run.top + run.height);
      if (run === band.runs[0]) continue;
      context.beginPath();
      context.moveTo(0, run.top - HOLE_HEIGHT / 2);
      context.lineTo(layout.width, run.top - HOLE_HEIGHT / 2);
      context.stroke();
    }
  }
}

function drawTimeAxis({ context, color }, layout) {
  const [from, to] = [columnTime(layout.view.from), columnTime(layout.view.to)];
  const rough = ((to - from) * 80) / layout.width;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(from / step - 1e-9);
  context.fillStyle = color("--muted");
  for (let index = 0; index < 40 && (first + index) * step <= to; index++) {
    const time = Math.abs((first + index) * step);
    const x = ((time - from) / (to - from)) * layout.width;
    fillBox(context, x, layout.height - 4, x + 1, layout.height);
    context.textAlign = x < 20 ? "left" : "center";
    context.fillText(formatTime(time, step), x, layout.height + 13);
  }
}

// Huge pages lie at the bottom, so that their upper edge reads as the huge-page share.
function drawTimeline(layout, countsHuge) {
  const { top, height, margin } = TIMELINE;
  const { context, color } = prepareCanvas(byId("timeline"), top + height + margin);
  context.fillStyle = color("--well");
  fillBox(context, 0, top, layout.width, top + height);
  for (const [bin, tally] of layout.timeline) {
    const pages = [...tally.pages].filter(([page]) => !countsHuge || (page.size && !page.kernel));
    const total = sum(pages, (entry) => entry[1]);
    let bottom = top + height;
    for (const [page, weight] of pages.sort(([a], [b]) => b.size - a.size)) {
      const upper = bottom - (height * weight) / total;
      context.fillStyle = color(pageColorName(page.size));
      fillBox(context, layout.binLeft(bin), upper, layout.binLeft(bin + 1), bottom);
      bottom = upper;
    }
  }
  context.fillStyle = color("--muted");
  context.fillText("100%", layout.width + 8, top + 8);
  context.fillText("0%", layout.width + 8, top + height);
}

function tallyLines(layout, timeBin, tally, total) {
  const [from, to] = [timeBin, timeBin + 1].map((bin) => columnTime(layout.binColumn(bin)));
  const pages = [...tally.pages].sort((a, b) => b[1] - a[1]).map(([page, weight]) => {
    const name = [pageName(page.size), page.kind, page.kernel && "(kernel)"].filter(Boolean);
    return pageLabel(page.size, `${name.join(" ")}: ${formatPercent((100 * weight) / tally.weight)}`);
  });
  return [
    `${formatTime(from, (to - from) / 10)} to ${formatTime(to, (to - from) / 10)}`,
    `${plural(tally.samples, "sample")}, ${formatPercent((100 * tally.weight) / total)} of all`,
    ...pages,
  ];
}

class Charts {
  constructor() {
    const heatmap = byId("heatmap");
    addTooltip(heatmap, (point) => (this.dragStart ? null : this.describeBin(point)));
    addTooltip(byId("timeline"), (point) => this.describeTime(point));
    heatmap.onpointerdown = (event) => {
      if (event.button === 0) this.dragStart = pointerIn(heatmap, event);
    };
    addEventListener("pointermove", (event) => this.drag(event));
    addEventListener("pointerup", (event) => this.endDrag(event));
    addEventListener("pointercancel", () => this.cancelDrag());
    addEventListener("keydown", (event) => event.key === "Escape" && this.zoomOut());
    heatmap.ondblclick = byId("zoom-out").onclick = () => this.zoomOut();
  }

  show(event) {
    this.event = event;
    this.views = [wholeView(event)];
    this.total = sum(this.views[0].parts, (part) => sum(part.cells, (cell) => cell.weight));
    byId("charts").hidden = !this.total;
    this.draw();
  }

  zoomTo(view) {
    if (view) this.views.push(view);
    this.draw();
  }

  zoomOut() {
    if (this.views.length > 1 && !this.dragStart) this.views.pop();
    this.cancelDrag();
    this.draw();
  }

  fit() {
    if (byId("heatmap").clientWidth !== this.drawnWidth) this.draw();
  }

  draw() {
    if (!this.total) return;
    const heatmap = byId("heatmap");
    const layout = layOut(this.views.at(-1), Math.max(heatmap.clientWidth - ADDRESS_GUTTER, 40));
    const canvas = prepareCanvas(heatmap, layout.height + AXIS_HEIGHT);
    this.layout = layout;
    this.drawnWidth = heatmap.clientWidth;
    drawBins(canvas, layout);
    drawAddresses(canvas, layout);
    drawTimeAxis(canvas, layout);
    drawTimeline(layout, this.event.countsHuge);

    const title = this.event.countsHuge ? "Huge-page share" : "Page sizes";
    const scope = this.views.length > 1 ? "of what is shown below" : "over time";
    byId("timeline-label").replaceChildren(
      element("div", {}, title), element("div", { className: "muted hint" }, scope));
    byId("bands").replaceChildren(...layout.bands.map((band) => this.bandLabel(band)));
    const sizes = [...layout.timeline.values()].flatMap((tally) => [...tally.pages.keys()]);
    byId("legend").replaceChildren(
      ...[...new Set(sizes.map((page) => page.size))].sort(comparePages).map((size) => pageLabel(size)));
    byId("zoom-out").disabled = this.views.length === 1;
    byId("tooltip").hidden = true;
  }

  bandLabel(band) {
    const { pid, size } = band.region ?? {};
    const details = [size && formatSize(size), pid && `pid ${pid}`].filter(Boolean).join(", ");
    const label = element("button", { className: "band", title: `${bandName(band)}\n${details}` },
      element("span", {},
        element("span", { className: "link" }, bandName(band).replace(/^\/.*\/(?=.)/, "")),
        band.bottom - band.top >= 32 ? element("span", { className: "muted" }, details) : null),
      element("b", { className: "number" }, formatPercent((100 * band.weight) / this.total)));
    label.style.top = band.top - (BAND_GAP + 1) / 2 + "px";
    label.onclick = () =>
      this.layout.bands.length > 1 && this.zoomTo({ ...this.layout.view, parts: band.parts });
    return label;
  }

  describeBin({ x, y }) {
    const { layout } = this;
    const band = layout.bands.find((each) => y >= each.top && y < each.bottom);
    const run = band?.runs.find((each) => y >= each.top && y < each.top + each.height);
    if (!run || x >= layout.width) return null;
    const [rowBin, timeBin] = [rowBinAt(run, y), layout.binAt(x)];
    const tally = run.bins.get(rowBin * layout.timeBins + timeBin);
    if (!tally) return null;

    const lines = [element("b", {}, bandName(band))];
    if (run.first !== NO_ROW) {
      const { first, last } = binRows(band, run, rowBin);
      const [start, end] = [first, last + 1].map((row) => rowAddress(band.region, row));
      const range = `${formatAddress(start)}-${formatAddress(end)} (${formatSize(Number(end - start))})`;
      lines.push(element("span", { className: "address" }, range));
    }
    return [...lines, ...tallyLines(layout, timeBin, tally, this.total)];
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

  // A drag along one axis takes in the whole of the other; a mere click gives null.
  dragBox(event) {
    const { width, height } = this.layout;
    const [start, end] = [this.dragStart, pointerIn(byId("heatmap"), event)];
    const span = (a, b, limit) =>
      Math.abs(a - b) < 6 ? null : [Math.min(a, b), Math.max(a, b)].map((at) => clamp(at, 0, limit));
    const [across, down] = [span(start.x, end.x, width), span(start.y, end.y, height)];
    if (!across && !down) return null;
    const [[left, right], [top, bottom]] = [across ?? [0, width], down ?? [0, height]];
    return { left, right, top, bottom };
  }

  drag(event) {
    const box = this.dragStart && this.dragBox(event);
    byId("selection").hidden = !box;
    if (!box) return;
    Object.assign(byId("selection").style, {
      left: box.left + "px",
      top: box.top + "px",
      width: box.right - box.left + "px",
      height: box.bottom - box.top + "px",
    });
  }

  endDrag(event) {
    const box = this.dragStart && this.dragBox(event);
    this.cancelDrag();
    if (box) this.zoomTo(viewWithin(this.layout, box));
  }

  cancelDrag() {
    this.dragStart = null;
    byId("selection").hidden = true;
  }
}
