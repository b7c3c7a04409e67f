// Sortable tables.

/** @typedef {{name: string, title: string, type: string, bar: boolean}} Column */
/** @typedef {[text: string, value: *, tone: string, shortened?: string]} Cell */
/** @typedef {Array<[size: number, percent: number]>} Split */
/** @typedef {{columns: Column[], rows: Cell[][], omitted: number}} Table */

const ROWS_AT_FIRST = 10;
const COLUMN_HELP = {
  pages: "Distinct pages among the samples, and not the working set",
  huge_percent: "Share on huge pages",
  tlb_misses: "Samples that walked the page table",
  tlb_miss_percent: "Share that walked the page table",
  mean_latency: "Mean, in cycles",
  adds: "Resident memory that making it huge adds, at most",
};
const COLUMN_UNITS = { time: "s", mean_latency: "cycles" };
const textOrder = new Intl.Collator("en", { numeric: true });

/** Text has its titles in capitals. @param {Column} column @returns {string} */
function columnTitle({ name, title }) {
  const words = title.toLowerCase().replace(/\b(pid|tid|cpu|tlb)\b|^./g, (part) => part.toUpperCase());
  return COLUMN_UNITS[name] ? `${words} (${COLUMN_UNITS[name]})` : words;
}

/** @param {Column} column @param {Cell} a @param {Cell} b @returns {number} */
function compareCells({ type }, a, b) {
  if (type === "name" || type === "text") return textOrder.compare(a[0], b[0]);
  const [first, second] = [a[1], b[1]].map(type === "address" ? BigInt : Number);
  return (first > second) - (first < second);
}

/** @param {Split} split @returns {HTMLElement} */
function splitBar(split) {
  const bar = element("div", { className: "bar" });
  const parts = [...split].sort(([a], [b]) => comparePages(a, b));
  for (const [size, percent] of parts) {
    const part = colored("", size);
    part.style.width = percent + "%";
    bar.append(part);
  }
  addTooltip(bar, () =>
    parts.map(([size, percent]) => pageLabel(size, `${pageName(size)}: ${formatPercent(percent)}`)));
  return bar;
}

/** A long name opens when it is clicked. @param {Cell} cell @returns {HTMLElement} */
function longName([whole, , , shortened]) {
  const button = element("button", { className: "link", title: whole }, shortened);
  button.onclick = () => (button.textContent = button.textContent === whole ? shortened : whole);
  return button;
}

/** @param {Column} column @returns {string} */
const columnClass = ({ type }) => (type === "address" ? "address number" : type);

class SortableTable {
  /**
   * @param {Table} table
   * @param {{splits?: Split[], allRows?: string}} extras for each row its page sizes, and what prints all rows
   */
  constructor({ columns, rows, omitted }, { splits, allRows = "--format csv" }) {
    this.columns = columns;
    this.expanded = false;
    this.rows = rows.map((cells, index) => ({ cells, split: splits?.[index] }));
    // Figures in unlike units come as words without values, and their rows keep their order.
    const sortable = columns.some(({ type }, index) => type === "number" && rows.some((row) => row[index][1] !== null));
    this.headers = columns.map((column, index) => {
      const title = columnTitle(column);
      return element("th", { className: columnClass(column).replace("address ", ""), title: COLUMN_HELP[column.name] ?? "" },
        sortable ? element("button", { onclick: () => this.sortBy(index) }, title) : title);
    });
    const head = element("tr", {}, ...this.headers.flatMap((header, index) =>
      [header, columns[index].bar && element("th", { className: "split" })]));
    this.body = element("tbody", {});
    this.more = element("button", { className: "link", onclick: () => this.expand() });
    const leftOut = omitted ? `${plural(omitted, "more row")} left out; ${allRows} has them all.` : "";
    this.node = element("div", {},
      element("div", { className: "scroll" }, element("table", {}, element("thead", {}, head), this.body)),
      element("p", { className: "more muted", hidden: rows.length <= ROWS_AT_FIRST && !omitted },
        rows.length > ROWS_AT_FIRST && this.more, leftOut));
    const share = columns.findIndex((column) => column.name === "percent");
    if (share >= 0) this.sortBy(share);
    else this.draw();
  }

  /** Unknown values come last in both directions. @param {number} index */
  sortBy(index) {
    const column = this.columns[index];
    const isKey = index < this.columns.findIndex((each) => ["samples", "faults"].includes(each.name)) && column.name !== "end";
    this.descending = index === this.sorted ? !this.descending : column.type === "number" && !isKey;
    this.sorted = index;
    this.headers.forEach((header) => header.removeAttribute("aria-sort"));
    this.headers[index].setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    this.rows.sort((first, second) => {
      const [a, b] = [first.cells[index], second.cells[index]];
      if (a[1] === null || b[1] === null) return (a[1] === null) - (b[1] === null);
      return compareCells(column, a, b) * (this.descending ? -1 : 1);
    });
    this.draw();
  }

  expand() {
    this.expanded = !this.expanded;
    this.draw();
  }

  /** @param {Column} column @param {Cell} cell @param {?Split} split @returns {HTMLElement[]} */
  drawCell(column, cell, split) {
    const [text, value, tone, shortened] = cell;
    const isPage = split && column.name === "page_size";
    const content = shortened ? longName(cell) : isPage ? pageLabel(value ?? 0, text) : text;
    const nodes = [element("td", { className: `${columnClass(column)} ${isPage ? "" : tone}` }, content)];
    if (column.bar) nodes.push(element("td", { className: "split" }, splitBar(split ?? [[data.basePageSize, value]])));
    return nodes;
  }

  draw() {
    this.body.replaceChildren(...this.rows.slice(0, this.expanded ? undefined : ROWS_AT_FIRST).map(({ cells, split }) =>
      element("tr", {}, ...this.columns.flatMap((column, index) => this.drawCell(column, cells[index], split)))));
    this.more.textContent = this.expanded ? "Show fewer" : `Show ${plural(this.rows.length, "row")}`;
  }
}
