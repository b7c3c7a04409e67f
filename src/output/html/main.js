// Fills the page. Unlike events are never added together, so it shows one event at a time.

const charts = new Charts();
const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, ".");
const paragraphs = (texts) => texts.map((text) => element("p", {}, text));

function showWarnings(warnings) {
  const [first, rest] = warnings.length > 3 ? [warnings.slice(0, 2), warnings.slice(2)] : [warnings, []];
  const more = element("details", {}, element("summary", {}, `${rest.length} more`), ...paragraphs(rest));
  byId("warnings").append(...paragraphs(first), rest.length ? more : "");
  byId("warnings").hidden = !warnings.length;
}

function showFigures(event) {
  const figure = (value, format, caption) => value === null ? "" :
    element("div", { className: "figure" }, element("b", {}, format(value)), element("span", {}, caption));
  byId("figures").replaceChildren(
    figure(event.hugePercent, formatPercent, "on huge pages"),
    figure(event.hugePercentLarge, formatPercent, "within large mappings"),
    figure(event.unsizedPercent >= 1 ? event.unsizedPercent : null, formatPercent, "of unknown page size"),
    figure(event.coverage, formatPercent, "coverage"),
    figure(event.samples, formatCount, "samples shown"));
}

function showEvent(event) {
  showFigures(event);
  new SortableTable(byId("sizes"), "Page sizes", sizeColumns, event.sizes);
  new SortableTable(byId("mappings"), "Mappings", mappingColumns, event.mappings);
  const variableColumns = symbolColumns("Variable", "in no known global or static");
  new SortableTable(byId("variables"), "Variables", variableColumns, event.variables);
  new SortableTable(byId("functions"), "Functions", symbolColumns("Function"), event.functions);
  new SortableTable(byId("chosen"), `By ${report.chosenTitle}`, symbolColumns("Key"), event.chosen);
  charts.show(event);
}

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").textContent = dark ? "Light" : "Dark";
  byId("theme").onclick = () => setTheme(!dark);
  charts.draw();
}

function start() {
  const preference = matchMedia("(prefers-color-scheme: dark)");
  preference.onchange = () => setTheme(preference.matches);
  setTheme(preference.matches);

  document.title = `${report.title} - pagesnoop`;
  byId("target").textContent = report.title;
  byId("context").textContent = report.context.filter(Boolean).join("  ·  ");
  byId("filter").textContent = report.filter ? `Only ${report.filter}` : "";
  byId("producer").textContent = report.producer;
  byId("notes").append(...paragraphs(report.notes.map(sentence)));
  showWarnings(report.warnings);

  const chooser = byId("event");
  chooser.append(...report.events.map((event) => element("option", {}, event.name)));
  chooser.hidden = report.events.length < 2;
  chooser.onchange = () => showEvent(report.events[chooser.selectedIndex]);
  if (report.events.length) showEvent(report.events[0]);
  else for (const card of document.querySelectorAll(".card[id]")) card.hidden = true;
  // A scroll bar that appears changes the width without a resize of the window.
  new ResizeObserver(() => requestAnimationFrame(() => charts.fit())).observe(byId("overview"));
}

start();
