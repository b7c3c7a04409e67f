// What only a report has. Unlike events are never added together, so it shows one event at a time.

/** @typedef {{id: string, title: string, keys: string, splits: Split[], blocks: Block[]}} View */

function showFigures(event) {
  const figure = (value, format, caption) => value === null ? "" :
    element("div", { className: "figure" }, element("b", {}, format(value)), element("span", {}, caption));
  byId("figures").classList.toggle("rough", event.rough);
  byId("figures").replaceChildren(
    figure(event.hugePercent, formatPercent, "on huge pages"),
    figure(event.hugePercentLarge, formatPercent, "within large mappings"),
    figure(event.unsizedPercent >= 1 ? event.unsizedPercent : null, formatPercent, "of unknown page size"),
    figure(event.coverage, formatPercent, "coverage"),
    figure(event.samples, formatCount, `${data.isOfStalls ? "fault" : "sample"}${event.samples === 1 ? "" : "s"} shown`));
}

/** A table whose one row is "unknown" gives way to words. @param {View} view @returns {HTMLElement} */
function viewCard({ id, title, keys, splits, blocks }) {
  const [table, ...reasons] = blocks;
  const keyCount = table.columns.findIndex((column) => ["samples", "faults"].includes(column.name));
  const isUnknown = table.rows.length === 1 && table.rows[0].slice(0, keyCount).every((cell) => cell[1] === null);
  const none = { kind: "paragraph", tone: "muted", text: `No sample has a known ${keys.split(",")[0].replace("-", " ")}.` };
  const selection = data.filter ? ", with the same filters," : "";
  const allRows = `"pagesnoop report${data.isOfCode ? " --code" : data.isOfStalls ? " --stalls" : ""} --by ${keys} --format csv"${selection}`;
  const content = drawBlocks(isUnknown ? [none, ...reasons] : blocks, { splits, allRows });
  const node = Object.assign(card(title, content), { id });
  node.classList.toggle("empty", isUnknown);
  return node;
}

function showReport() {
  const charts = [new HeatMap(), new FlameGraph()];
  const showEvent = (event) => {
    const [sizes, ...others] = event.tables.map(viewCard);
    showFigures(event);
    byId("overview").replaceChildren(byId("headline"), sizes);
    byId("tables").replaceChildren(...others);
    for (const chart of charts) chart.show(event);
  };

  byId("overview").hidden = false;
  byId("filter").textContent = data.filter ? `Only ${data.filter}` : "";
  byId("conclusion").append(drawBlocks(data.conclusion));
  byId("counts").append(drawBlocks(data.counts));
  byId("warnings").append(drawBlocks(data.warnings));
  byId("warnings").hidden = !data.warnings.length;

  const chooser = byId("event");
  chooser.append(...data.events.map((event) => element("option", {}, event.name)));
  chooser.hidden = data.events.length < 2;
  chooser.onchange = () => showEvent(data.events[chooser.selectedIndex]);
  if (data.events.length) showEvent(data.events[0]);
}
