// The rounds of a trial: each pair's speed on huge and on base pages, as times the mean on base pages.

const ROUNDS = { height: 190, margin: 10, gutter: 48 };

/** @typedef {{huge: number, base: number}} Round */

/** @param {HTMLCanvasElement} canvas @param {Round[]} rounds */
function drawRounds(canvas, rounds) {
  const { context, color } = prepareCanvas(canvas, ROUNDS.height);
  const speeds = [1, ...rounds.flatMap(({ huge, base }) => [huge, base])];
  const [low, high] = [Math.min(...speeds), Math.max(...speeds)];
  const width = canvas.clientWidth - ROUNDS.gutter;
  const x = (index) => ((index + 0.5) * width) / rounds.length;
  const y = (speed) => ROUNDS.margin + ((high - speed) / (high - low || 1)) * (ROUNDS.height - 2 * ROUNDS.margin);
  for (const speed of [1, ...[low, high].filter((end) => Math.abs(y(end) - y(1)) > 14)]) {
    context.fillStyle = color("--line");
    fillBox(context, 0, y(speed), width, y(speed) + 1);
    context.fillStyle = color("--muted");
    context.fillText(speed.toFixed(2), width + 8, y(speed) + 4);
  }
  rounds.forEach(({ huge, base }, index) => {
    context.fillStyle = color("--unknown");
    fillBox(context, x(index) - 0.5, y(huge), x(index) + 0.5, y(base));
    for (const [speed, name] of [[base, "--base"], [huge, "--pmd"]]) {
      context.fillStyle = color(name);
      context.beginPath();
      context.arc(x(index), y(speed), clamp(width / rounds.length / 2, 2, 4), 0, 2 * Math.PI);
      context.fill();
    }
  });
}

/** @param {Round[]} rounds @returns {HTMLElement} */
function roundsChart(rounds) {
  const canvas = element("canvas", { className: "rounds", role: "img", ariaLabel: "The speed of each round" });
  painters.push(() => drawRounds(canvas, rounds));
  addTooltip(canvas, ({ x }) => {
    const round = rounds[Math.floor((x / (canvas.clientWidth - ROUNDS.gutter)) * rounds.length)];
    return round && [`huge pages: ${round.huge.toFixed(3)}`, `base pages: ${round.base.toFixed(3)}`];
  });
  const key = (name, text) => {
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = `var(${name})`;
    return element("span", {}, swatch, text);
  };
  return element("div", {},
    element("div", { className: "legend" }, key("--pmd", "huge pages"), key("--base", "base pages")), canvas);
}
