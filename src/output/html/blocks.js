// Draws what a command printed: the paragraphs, tables and commands that its text has too.

/** @typedef {{kind: string, text?: string, lead?: string, tone?: string, sublabel?: string, command?: string, rounds?: Round[]} & Partial<Table>} Block */

/** @param {Block} block @returns {HTMLElement} */
function paragraph({ tone, lead, text }) {
  // A browser would break an option at its hyphens.
  const parts = text.split(/(--[a-z][a-z-]{0,30})/).map((part, index) =>
    index % 2 ? element("span", { className: "option" }, part) : part);
  if (!lead) return element("p", { className: tone }, ...parts);
  return element("p", { className: `item ${tone}` }, element("span", {}, lead.trim()), element("span", {}, ...parts));
}

/** @param {string} text @returns {HTMLElement} */
function literal(text) {
  const code = element("code", {}, text);
  const button = element("button", { type: "button", ariaLive: "polite" }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Press Ctrl+C"; // a page served without TLS has no clipboard
    }
  };
  button.onblur = () => (button.textContent = "Copy");
  return element("div", { className: "literal" }, code, button);
}

/** A line of an answer. @param {Block} block @returns {HTMLElement} */
function labelled({ tone, lead, sublabel, text, command }) {
  return element("div", { className: "labelled" }, element("b", {}, lead),
    element("div", {}, sublabel !== null && element("span", { className: "muted" }, sublabel),
      !!text && paragraph({ tone, text: text.trim() }), !!command && literal(command)));
}

/** @param {Block[]} blocks @param {object} extras for SortableTable @returns {HTMLElement} */
function drawBlocks(blocks, extras = {}) {
  const drawers = {
    paragraph,
    labelled,
    literal: ({ text }) => literal(text),
    table: (table) => new SortableTable(table, extras).node,
    rounds: ({ rounds }) => roundsChart(rounds),
  };
  const parent = element("div", { className: "blocks" });
  blocks.forEach((block, index) => {
    if (block.kind === "gap") return;
    const node = drawers[block.kind](block);
    node.classList.toggle("after-gap", parent.hasChildNodes() && blocks[index - 1].kind === "gap");
    parent.append(node);
  });
  return parent;
}

/** @param {string} title @param {HTMLElement} content @returns {HTMLElement} */
const card = (title, content) =>
  element("section", { className: "card" }, element("div", { className: "heading" }, element("h2", {}, title)), content);

/** @param {Block[]} blocks which start with a section @param {object} extras for SortableTable */
function drawSections(blocks, extras) {
  const sections = new Map();
  let open = null;
  for (const block of blocks) {
    if (block.kind !== "summary" && block.kind !== "detail") open.blocks.push(block);
    else sections.set(block.text, (open = sections.get(block.text) ?? { kind: block.kind, blocks: [] }));
  }
  for (const [title, section] of sections) {
    const content = drawBlocks(section.blocks, title === "Types" ? { splits: data.typeSplits, allRows: '"pagesnoop report --by type --format csv"' } : extras);
    if (content.hasChildNodes()) byId(section.kind === "summary" ? "summaries" : "details").append(card(title, content));
  }
}
