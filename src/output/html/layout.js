// Lays the cells out for drawing. A view is a range of columns and a list of parts, each some rows
// of one region. Its layout has a band for each hot part, a run for each stretch of a band between
// folded holes, and bins that gather as many cells as the samples and the pixels call for.

const NO_ROW = -1;
const MOST_BANDS = 8;
const MOST_HOLES = 6;
const BAND_GAP = 11;
const HOLE_HEIGHT = 7;
const LEAST_RUN_HEIGHT = 8;
const TALLEST_STRIP = 48; // for samples that have a mapping but no address
const LEAST_BAND_HEIGHT = 18;
const PLOT_HEIGHT = 400;

// A region's cells come as five numbers each; a row is given as the step from the one before.
function decodeCells(region, pages) {
  const cells = [];
  for (let at = 0, row = 0; at < region.cells.length; at += 5) {
    const [step, column, page, samples, weight] = region.cells.slice(at, at + 5);
    row += Math.max(step, 0);
    cells.push({ row: step < 0 ? NO_ROW : row, column, page: pages[page], samples, weight });
  }
  return cells;
}

function wholeView(heat) {
  const parts = heat.regions.map((region) => ({ region, cells: decodeCells(region, heat.pages) }));
  return { from: 0, to: heat.columns, parts };
}

// The samples of some cells, in all and by page.
class Tally {
  samples = 0;
  weight = 0;
  pages = new Map();

  add(cell) {
    this.samples += cell.samples;
    this.weight += cell.weight;
    this.pages.set(cell.page, (this.pages.get(cell.page) ?? 0) + cell.weight);
  }

  heaviestPage() {
    return [...this.pages].reduce((best, next) => (next[1] > best[1] ? next : best))[0];
  }

  // Among user addresses of known page size; null if there are none.
  hugePercent() {
    const judged = [...this.pages].filter(([page]) => page.size && !page.kernel);
    const huge = judged.filter(([page]) => page.size > data.basePageSize);
    const weight = (entries) => sum(entries, (entry) => entry[1]);
    return judged.length ? (100 * weight(huge)) / weight(judged) : null;
  }
}

function tallyAt(tallies, key) {
  if (!tallies.has(key)) tallies.set(key, new Tally());
  return tallies.get(key);
}

// Splits sorted rows at the gaps that are large beside what would remain.
function findRuns(rows, mostHoles) {
  if (!rows.length) return [];
  const gaps = rows.slice(1).map((row, index) => ({ index, size: row - rows[index] - 1 }));
  gaps.sort((a, b) => b.size - a.size);
  let remaining = rows.at(-1) - rows[0] + 1;
  let folded = 0;
  gaps.slice(0, mostHoles).forEach((gap, rank) => {
    remaining -= gap.size;
    if (gap.size >= 16 && gap.size > remaining / 4) folded = rank + 1;
  });
  const ends = gaps.slice(0, folded).map((gap) => gap.index).sort((a, b) => a - b);
  return [...ends, rows.length - 1].map((end, index) => ({
    first: rows[index ? ends[index - 1] + 1 : 0],
    last: rows[end],
  }));
}

const rowAddress = (region, row) => BigInt(region.bias) + (BigInt(row) << BigInt(region.shift));

function makeBand(parts) {
  const cells = parts.flatMap((part) => part.cells);
  const region = parts.length === 1 ? parts[0].region : null;
  const weight = sum(cells, (cell) => cell.weight);
  return { parts, region, cells, weight, samples: sum(cells, (cell) => cell.samples) };
}

// A band with a small share has little room, so it folds fewer holes. Samples without an address
// get a strip only where they matter.
function addRuns(band, share) {
  const placed = band.region ? band.cells.filter((cell) => cell.row !== NO_ROW) : [];
  const holes = Math.min(Math.ceil(share * 2 * MOST_HOLES), MOST_HOLES);
  band.runs = findRuns([...new Set(placed.map((cell) => cell.row))], holes);
  band.placedShare = sum(placed, (cell) => cell.weight) / band.weight;
  if (band.placedShare < 0.9) band.runs.push({ first: NO_ROW, last: NO_ROW });
  return band;
}

function compareBands(a, b) {
  const address = (band) => BigInt.asUintN(64, rowAddress(band.region, Math.max(band.runs[0].first, 0)));
  return a.region.pid - b.region.pid || (address(a) < address(b) ? -1 : 1);
}

// The hottest parts get a band each, in address order. The others share the last one.
function chooseBands(view) {
  const bands = view.parts.map((part) => makeBand([part])).sort((a, b) => b.weight - a.weight);
  const total = sum(bands, (band) => band.weight);
  const hot = bands
    .filter((band) => !band.region.folded)
    .filter((band, rank) => rank < 3 || (rank < MOST_BANDS && band.weight > total / 100));
  const cold = bands.filter((band) => !hot.includes(band)).flatMap((band) => band.parts);
  const withRuns = (band) => addRuns(band, band.weight / total);
  return [...hot.map(withRuns).sort(compareBands), ...(cold.length ? [withRuns(makeBand(cold))] : [])];
}

const rowsOf = (run) => (run.first === NO_ROW ? 0 : run.last - run.first + 1);
const powerOfTwoAbove = (value) => 2 ** Math.max(0, Math.ceil(Math.log2(value)));

// The addresses get room only for their part of the samples, or a busy mapping would look idle.
function placeRuns(band, top, room) {
  const rows = sum(band.runs, rowsOf);
  const strip = band.region && !band.region.folded ? Math.min(room * (1 - band.placedShare), TALLEST_STRIP) : 0;
  band.top = top;
  for (const run of band.runs) {
    const alone = band.runs.length === 1;
    const height = run.first === NO_ROW ? strip : (room * band.placedShare * rowsOf(run)) / rows;
    run.height = Math.max(alone ? LEAST_BAND_HEIGHT : LEAST_RUN_HEIGHT, Math.round(height));
    run.top = top;
    top += run.height + HOLE_HEIGHT;
  }
  band.bottom = top - HOLE_HEIGHT;
}

// Bins are at least 3 pixels high, and higher while they would hold under two samples each.
function fillRuns(band, layout) {
  const busyBins = new Set(band.cells.map(layout.timeBin)).size;
  const rows = sum(band.runs, rowsOf);
  const height = band.bottom - band.top;
  const wanted = clamp(band.samples / busyBins / 2, height / 12, height / 3);
  band.rowsPerBin = powerOfTwoAbove(rows / wanted);
  for (const run of band.runs) {
    run.firstBin = Math.floor(run.first / band.rowsPerBin);
    run.binCount = Math.floor(run.last / band.rowsPerBin) - run.firstBin + 1;
    run.bins = new Map();
  }
  for (const cell of band.cells) {
    tallyAt(layout.timeline, layout.timeBin(cell)).add(cell);
    const row = band.region ? cell.row : NO_ROW;
    const run = band.runs.find((each) => row >= each.first && row <= each.last);
    if (!run) continue;
    const rowBin = Math.floor(row / band.rowsPerBin) - run.firstBin;
    tallyAt(run.bins, rowBin * layout.timeBins + layout.timeBin(cell)).add(cell);
  }
}

// `header` is the room above each band for its name, where that has none at the side.
function layOut(heat, view, width, header) {
  const bands = chooseBands(view);
  const columns = view.to - view.from;
  const wanted = clamp(Math.sqrt(sum(bands, (band) => band.samples)), 24, Math.max(width / 5, 24));
  const columnsPerBin = Math.max(1, Math.round(columns / wanted));
  const layout = {
    view, bands, width, columnsPerBin,
    timeBins: Math.ceil(columns / columnsPerBin),
    timeBin: (cell) => Math.floor((cell.column - view.from) / columnsPerBin),
    timeline: new Map(),
    timeAt: (column) => heat.startTime + column * heat.columnTime,
    // The column at which a bin starts, and where that is drawn.
    binColumn: (bin) => Math.min(view.from + bin * columnsPerBin, view.to),
    binLeft: (bin) => ((layout.binColumn(bin) - view.from) / columns) * width,
    binAt: (x) => clamp(Math.floor((x / width) * (columns / columnsPerBin)), 0, layout.timeBins - 1),
  };

  // A band's room grows with its share and with how many rows it has to show.
  const claim = (band) => Math.sqrt(band.weight) * Math.log2(2 + sum(band.runs, rowsOf));
  const claims = sum(bands, claim) || 1;
  let top = BAND_GAP / 2 + 0.5;
  for (const band of bands) {
    band.rule = top - (BAND_GAP + 1) / 2;
    placeRuns(band, top + header, Math.min((PLOT_HEIGHT * claim(band)) / claims, 12 * band.samples));
    fillRuns(band, layout);
    top = band.bottom + BAND_GAP;
  }
  layout.height = top - BAND_GAP + 4;
  return layout;
}

const rowBinAt = (run, y) =>
  clamp(Math.floor(((y - run.top) / run.height) * run.binCount), 0, run.binCount - 1);

// The rows behind one bin of a run.
function binRows(band, run, rowBin) {
  const first = (run.firstBin + rowBin) * band.rowsPerBin;
  return { first: Math.max(first, run.first), last: Math.min(first + band.rowsPerBin - 1, run.last) };
}

// The view of what lies inside a rectangle of the plot, or null if that is nothing.
function viewWithin(layout, box) {
  const from = layout.binColumn(layout.binAt(box.left));
  const to = layout.binColumn(layout.binAt(box.right) + 1);
  const parts = layout.bands.flatMap((band) => {
    const ranges = band.runs
      .filter((run) => run.top <= box.bottom && run.top + run.height > box.top)
      .map((run) => ({
        first: binRows(band, run, rowBinAt(run, box.top)).first,
        last: binRows(band, run, rowBinAt(run, box.bottom)).last,
      }));
    const inside = (row) => ranges.some((range) => row >= range.first && row <= range.last);
    return band.parts.map(({ region, cells }) => ({
      region,
      cells: cells.filter((cell) =>
        cell.column >= from && cell.column < to && inside(band.region ? cell.row : NO_ROW)),
    }));
  }).filter((part) => part.cells.length);
  return parts.length ? { from, to, parts } : null;
}

// Every row of bins from the top down, with where it is drawn.
function listBinRows(layout) {
  return layout.bands.flatMap((band) => band.runs.flatMap((run) =>
    Array.from({ length: run.binCount }, (_, rowBin) => ({
      band, run, rowBin,
      top: run.top + (rowBin * run.height) / run.binCount,
      bottom: run.top + ((rowBin + 1) * run.height) / run.binCount,
    }))));
}
