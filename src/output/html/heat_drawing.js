// Draws a layout: the heat map and, on the same time axis, the share of each page size.

const ADDRESS_GUTTER = 112;
const AXIS_HEIGHT = 20;
const TIMELINE = { top: 6, height: 56, margin: 6 };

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
    fillBox(context, 0, band.rule, layout.width + ADDRESS_GUTTER, band.rule + 1);
  }
  context.fillStyle = color("--muted");
  context.strokeStyle = color("--unknown");
  context.setLineDash([3, 4]);
  for (const band of layout.bands.filter((each) => each.region && !each.region.folded)) {
    for (const run of band.runs) {
      const label = (text, y) =>
        context.fillText(text, layout.width + 8, y, context.canvas.clientWidth - layout.width - 8);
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
  const [from, to] = [layout.timeAt(layout.view.from), layout.timeAt(layout.view.to)];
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
