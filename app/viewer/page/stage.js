// The middle of the page: a pane for each branch, and the bar that says what they show.

import { byId, el, fill, number } from "./dom.js";
import { mapPane } from "./map.js";
import { isShown } from "./paint.js";
import { state, update, watch } from "./state.js";
import { tablesPane } from "./tables.js";

export function tabs(id, key, chosen = () => state[key], more = []) {
  const buttons = [...byId(id).children];
  for (const button of buttons) button.onclick = () => update({ [key]: button.value });
  watch([key, ...more], () => buttons.forEach((button) => (button.ariaSelected = button.value === chosen())));
}

const shownView = () => (state.frames[0]?.map === null ? "tables" : state.view);

function pane(side) {
  const [title, map] = [el("div.title"), mapPane(side)];
  const tables = tablesPane(side, () => shownView() === "tables");
  watch(["frames", "view", "fork", "comparison"], () => {
    const frame = state.frames[side];
    const over = frame && frame.tick < state.frames[1 - side]?.tick;
    const name = side ? state.fork?.label : "Original";
    const change = side && state.comparison?.difference?.right;
    const setting = change?.type === "setting" && `: ${change.key} = ${JSON.stringify(change.value)}`;
    fill(title, name, setting, over && el("span.quiet", {}, ` (ends at tick ${number(frame.tick)})`));
    map.hidden = shownView() !== "map";
    tables.hidden = !map.hidden;
  });
  return el("div.pane", {}, title, map, tables);
}

/** Controls are rebuilt only when they differ, or a live colony would swallow clicks on them. */
function rebuild(element, description, children) {
  const key = JSON.stringify(description);
  if (element.dataset.key !== key) fill(element, children()).dataset.key = key;
}

function toolbar() {
  const [frame] = state.frames;
  if (!frame) return;
  const map = shownView() === "map" ? frame.map : null;
  const mapTab = byId("views").firstElementChild;
  mapTab.disabled = !frame.map;
  mapTab.title = frame.map || frame.note ? "" : "A world gets a map from a Grid, a Plane or a sketch method";
  fill(byId("sketch-error"), frame.error).hidden = !frame.error;
  fill(byId("frame-note"), frame.note).hidden = !frame.note;

  const layers = (map?.layers ?? []).map((layer) => [layer.name, layer.colour, isShown(layer)]);
  rebuild(byId("layers"), layers.map(([name]) => name), () => layers.map(layerChip));
  layers.forEach(([, , shown], at) => (byId("layers").children[at].ariaPressed = shown));

  const [shade, shades] = [byId("shade"), [...(map?.dots.shades.keys() ?? [])]];
  const option = (value) => el("option", { value }, `Colour by ${value || "lineage"}`);
  rebuild(shade, shades, () => ["", ...shades].map(option));
  shade.hidden = !shades.length;
  if (shade.value !== state.shade) shade.value = state.shade;

  const ramp = `linear-gradient(to right, ${state.about.inks.shades})`;
  const legend = shades.includes(state.shade)
    ? [el("span.quiet", {}, "low"), el("span.chip.ramp", { "--swatch": ramp }), el("span.quiet", {}, "high")]
    : frame.lineages.map(({ name, count, colour }) => el("span.chip", { "--swatch": colour }, `${number(count)} ${name}`));
  fill(byId("legend"), legend);
}

function layerChip([name, colour]) {
  const onclick = () => update({ layers: new Map(state.layers).set(name, chip.ariaPressed !== "true") });
  const chip = el("button.chip", { "--swatch": colour, onclick }, name);
  return chip;
}

export function startStage() {
  const panes = [pane(0), pane(1)];
  tabs("views", "view", shownView, ["frames"]);
  byId("shade").onchange = (event) => update({ shade: event.target.value });
  watch(["fork"], () => fill(byId("panes"), state.fork ? panes : panes[0]));
  watch(["frames", "view", "layers", "shade"], toolbar);
}
