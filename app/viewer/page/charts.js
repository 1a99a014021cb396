// A small chart for each metric, over the whole trace, with the fork's line beside it.

import { byId, el, fill, number, onDrag, surface } from "./dom.js";
import { seek } from "./player.js";
import { end, state, watch } from "./state.js";

const PAD = 3;

function chart(name) {
  const [canvas, values] = [el("canvas", { role: "img", ariaLabel: `Chart of ${name}` }), [el("b"), el("b")]];
  const lines = document.createElement("canvas"); // so that moving the cursor draws no curves
  const title = el("span.name", { title: name }, name.replaceAll("_", " "));
  const range = el("small.spacer");
  const element = el("div.card.chart", {}, el("div.row", {}, title, range, values), canvas);
  onDrag(canvas, (x) => seek((end() * x) / canvas.clientWidth));
  let drawn = [];

  function draw() {
    values.forEach((value, side) => fill(value, state.frames[side] && number(state.frames[side].metrics[name])));
    const target = surface(canvas);
    const { pen, width, height } = target;
    if (!width || !height) return;
    const inputs = [state.overviews, state.theme, state.comparison, end(), canvas.width, canvas.height];
    if (inputs.some((input, at) => input !== drawn[at])) {
      fill(range, plot(target, name));
      [lines.width, lines.height] = [canvas.width, canvas.height];
      lines.getContext("2d").drawImage(canvas, 0, 0);
      drawn = inputs;
    } else {
      pen.drawImage(lines, 0, 0, width, height);
    }
    pen.fillStyle = state.theme.colours.fill;
    pen.fillRect(((width - 1.5) * state.wanted) / (end() || 1), 0, 1.5, height);
  }
  return { element, draw };
}

/** Draw the curves, and give their range in words. */
function plot({ pen, width, height }, name) {
  const { colours } = state.theme;
  const all = state.overviews.map(({ metrics }) => metrics[name] ?? { mean: [] });
  const known = all.flatMap((series) => Object.values(series).flat()).filter((value) => value !== null);
  if (!known.length) return null;
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const yOf = (value) => height - PAD - (height - 2 * PAD) * (most > least ? (value - least) / (most - least) : 0.5);
  for (const side of [...all.keys()].reverse()) {
    const { mean, low, high } = all[side];
    const { bucket_ticks: ticks, read_to: last } = state.overviews[side];
    const xOf = (at) => (width * Math.min(at * ticks + (ticks - 1) / 2, last)) / (end() || 1);
    const points = (values) => values.flatMap((value, at) => (value === null ? [] : [[xOf(at), yOf(value)]]));
    const trace = (path) => {
      pen.beginPath();
      for (const [x, y] of path) pen.lineTo(x, y);
    };
    const [line, colour] = [points(mean), side ? colours.fork : colours.series];
    if (!line.length) continue;
    const wash = pen.createLinearGradient(0, 0, 0, height);
    wash.addColorStop(0, `${colour}38`);
    wash.addColorStop(1, `${colour}00`);
    trace([[line[0][0], height], ...line, [line.at(-1)[0], height]]);
    Object.assign(pen, { fillStyle: wash }).fill();
    if (low) {
      trace([...points(high), ...points(low).reverse()]);
      Object.assign(pen, { fillStyle: `${colour}55` }).fill();
    }
    trace(line.length > 1 ? line : [line[0], line[0].map((place) => place + 0.1)]);
    Object.assign(pen, { strokeStyle: colour, lineWidth: 1.5, lineJoin: "round", lineCap: "round" }).stroke();
  }
  if (state.comparison?.diverged_at != null) {
    pen.fillStyle = colours.fork;
    for (let y = 0; y < height; y += 5) pen.fillRect((width * state.comparison.diverged_at) / end(), y, 1, 3);
  }
  return most > least && `${number(least)} to ${number(most)}`;
}

export function startCharts() {
  const element = byId("charts");
  let charts = new Map();
  let shown = null;
  const draw = () => charts.forEach((one) => one.draw());
  watch(["overviews"], () => {
    const names = [...new Set(state.overviews.flatMap(({ metrics }) => Object.keys(metrics)))];
    if (!state.overviews.length || shown === JSON.stringify(names)) return;
    shown = JSON.stringify(names);
    charts = new Map(names.map((name) => [name, charts.get(name) ?? chart(name)]));
    const none = el("p.empty", {}, "No metrics so far. A system records one with ctx.metric(name, value).");
    fill(element, names.length ? [...charts.values()].map((one) => one.element) : none);
  });
  new ResizeObserver(draw).observe(element);
  watch(["overviews", "wanted", "frames", "comparison", "theme"], draw);
}
