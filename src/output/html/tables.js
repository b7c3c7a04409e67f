// Sortable tables. A column has a title, the value that it sorts by, and how to show that value.

const ROWS_AT_FIRST = 10;

function numberColumn(title, field, format, help = "") {
  return { title, help, className: "number", value: (row) => row[field], show: format };
}

function splitBar(row) {
  const bar = element("div", { className: "bar" });
  const parts = [...row.split].sort(([a], [b]) => comparePages(a, b));
  for (const [size, percent] of parts) {
    const part = colored("", size);
    part.style.width = percent + "%";
    bar.append(part);
  }
  addTooltip(bar, () =>
    parts.map(([size, percent]) => pageLabel(size, `${pageName(size)}: ${formatPercent(percent)}`)));
  return bar;
}

const shareColumns = [
  numberColumn("Share", "percent", formatPercent),
  { title: "", className: "split", value: (row) => row, show: splitBar },
  numberColumn("Samples", "samples", formatCount),
  numberColumn("Pages seen", "pages", formatCount, "A lower bound on the pages in use"),
];
const hugeColumn = numberColumn("Huge", "huge_percent", formatPercent, "Share on huge pages");
const hardwareColumns = [
  numberColumn("TLB misses", "tlb_misses", formatCount, "Samples that walked the page table"),
  numberColumn("Miss rate", "tlb_miss_percent", formatPercent, "Share that walked the page table"),
  numberColumn("Latency", "mean_latency", (cycles) => cycles.toFixed(0), "Mean, in cycles"),
];

function nameColumn(title, nameless = "unknown") {
  const show = (name, row) => element("span", { title: row.path ?? name }, name);
  return { title, className: "name", value: (row) => row.name ?? nameless, show };
}

const sizeColumns = [
  { title: "Page", value: (row) => row.split[0][0], show: (size) => pageLabel(size) },
  { title: "Kind", value: (row) => row.name ?? "unknown", show: (kind) => kind },
  ...shareColumns,
  ...hardwareColumns,
];

const symbolColumns = (title, nameless) =>
  [nameColumn(title, nameless), ...shareColumns, hugeColumn, ...hardwareColumns];

const mappingColumns = [
  nameColumn("Mapping"),
  numberColumn("PID", "pid", String),
  {
    title: "Start",
    className: "address number",
    value: (row) => (row.start ? BigInt(row.start) : null),
    show: formatAddress,
  },
  numberColumn("Size", "size", formatSize),
  ...shareColumns,
  hugeColumn,
  ...hardwareColumns,
];

// Unknown values come last in both directions.
function sortRows(rows, column, descending) {
  return [...rows].sort((first, second) => {
    const [a, b] = [column.value(first) ?? null, column.value(second) ?? null];
    if (a === null || b === null) return (a === null) - (b === null);
    return ((a > b) - (a < b)) * (descending ? -1 : 1);
  });
}

class SortableTable {
  constructor(section, title, columns, { rows, omitted }) {
    this.rows = rows;
    this.omitted = omitted;
    this.columns = columns.filter((column) => rows.some((row) => (column.value(row) ?? null) !== null));
    this.expanded = false;
    this.headers = this.columns.map((column) => this.header(column));
    this.body = element("tbody", {});
    this.footer = element("p", { className: "more muted" });
    const head = element("thead", {}, element("tr", {}, ...this.headers));
    section.hidden = !rows.some((row) => row.name !== null || columns === sizeColumns);
    section.replaceChildren(
      element("div", { className: "heading" }, element("h2", {}, title)),
      element("div", { className: "scroll" }, element("table", {}, head, this.body)),
      this.footer);
    this.sortBy(shareColumns[0]);
  }

  header(column) {
    const onclick = () => this.sortBy(column);
    const title = column.help ?? "";
    const button = column.title ? element("button", { onclick, title }, column.title) : null;
    return element("th", { className: column.className?.includes("number") ? "number" : "" }, button);
  }

  sortBy(column) {
    const numeric = column.className === "number";
    this.descending = column === this.sorted ? !this.descending : numeric;
    this.sorted = column;
    this.headers.forEach((header, index) => {
      if (this.columns[index] !== column) header.removeAttribute("aria-sort");
      else header.setAttribute("aria-sort", this.descending ? "descending" : "ascending");
    });
    this.draw();
  }

  draw() {
    const rows = sortRows(this.rows, this.sorted, this.descending);
    const cell = (column, row) => {
      const value = column.value(row) ?? null;
      return element("td", { className: column.className ?? "" }, value === null ? "" : column.show(value, row));
    };
    this.body.replaceChildren(...rows.slice(0, this.expanded ? undefined : ROWS_AT_FIRST).map((row) =>
      element("tr", {}, ...this.columns.map((column) => cell(column, row)))));

    const onclick = () => {
      this.expanded = !this.expanded;
      this.draw();
    };
    const action = this.expanded ? "Show fewer" : `Show ${plural(rows.length, "row")}`;
    this.footer.replaceChildren(
      rows.length > ROWS_AT_FIRST ? element("button", { className: "link", onclick }, action) : "",
      this.omitted ? `${plural(this.omitted, "colder row")} left out; --format csv has them all.` : "");
    this.footer.hidden = !this.footer.textContent;
  }
}
