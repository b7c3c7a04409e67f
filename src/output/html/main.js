// Fills the page.

/** @param {boolean} dark */
function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").textContent = dark ? "Light" : "Dark";
  byId("theme").onclick = () => setTheme(!dark);
  repaint();
}

function start() {
  document.title = `${data.title} - pagesnoop`;
  byId("target").textContent = data.title;
  byId("context").textContent = data.context.filter(Boolean).join("  ·  ");
  byId("producer").textContent = data.producer;
  drawSections(data.blocks, data.events ? { allRows: `"pagesnoop advise${data.isOfCode ? " --code" : ""} --format csv"` } : {});
  if (data.events) showReport();

  const preference = matchMedia("(prefers-color-scheme: dark)");
  preference.onchange = () => setTheme(preference.matches);
  setTheme(preference.matches);

  // A scroll bar that appears changes the width without a resize of the window.
  const footer = byId("producer");
  let paintedWidth = footer.clientWidth;
  new ResizeObserver(() => requestAnimationFrame(() => {
    if (footer.clientWidth !== paintedWidth) repaint();
    paintedWidth = footer.clientWidth;
  })).observe(footer);
}

start();
