// The keyboard, and the list that explains it.

import { byId, el, fill } from "./dom.js";
import { zoomBy } from "./map.js";
import { changeSpeed, playOrPause, seek, toEnd } from "./player.js";
import { choose, state, update } from "./state.js";
import { switchTheme } from "./theme.js";
import { jump } from "./timeline.js";

const stride = (event) => (event.shiftKey ? 10 : 1);
const panel = (name) => () => update({ panel: name });
const showKeys = () => byId("keys").showModal();

function nextAgent(direction) {
  const ids = state.frames[state.side]?.map?.dots.ids;
  if (!ids) return choose(Math.max((state.agent ?? -1) + direction, 0));
  const beyond = (id) => state.agent === null || direction * (id - state.agent) > 0;
  choose((direction > 0 ? ids.find(beyond) : ids.findLast(beyond)) ?? state.agent);
}

const BINDINGS = [
  ["Play or pause", { " ": playOrPause }],
  ["One tick; with Shift, ten", { ArrowLeft: (e) => seek(state.wanted - stride(e)), ArrowRight: (e) => seek(state.wanted + stride(e)) }],
  ["The start, and the end or live", { Home: () => seek(0), End: toEnd }],
  ["The previous or next mark", { "[": () => jump(-1), "]": () => jump(1) }],
  ["Play slower or faster", { ",": () => changeSpeed(-1), ".": () => changeSpeed(1) }],
  ["The previous or next agent", { p: () => nextAgent(-1), n: () => nextAgent(1) }],
  ["Let go of the agent", { Escape: () => update({ agent: null }) }],
  ["Agent, Why, Fork and Act", { i: panel("agent"), w: panel("why"), f: panel("fork"), a: panel("act") }],
  ["Map or tables", { m: () => update({ view: state.view === "map" ? "tables" : "map" }) }],
  ["Zoom in, out, and to fit", { "+": () => zoomBy(1.5), "-": () => zoomBy(1 / 1.5), 0: () => zoomBy(0) }],
  ["Light or dark", { t: switchTheme }],
  ["This list", { "?": showKeys }],
];
const NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };

export function startKeys() {
  const actions = Object.assign({}, ...BINDINGS.map(([, keys]) => keys));
  const row = ([what, keys]) => [el("dt.row", {}, Object.keys(keys).map((key) => el("kbd", {}, NAMES[key] ?? key))), el("dd", {}, what)];
  fill(byId("keys").querySelector("dl"), BINDINGS.flatMap(row));
  byId("help").onclick = showKeys;
  byId("theme").onclick = switchTheme;
  // After a click, Space should play, and not press the same button again.
  addEventListener("click", ({ detail, target }) => detail && target.closest("button, summary")?.blur());
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || byId("keys").open) return;
    if (target.matches("input, select")) return void (key === "Escape" && target.blur());
    if (!actions[key] || (key === " " && target.matches("button, summary"))) return;
    event.preventDefault();
    actions[key](event);
  });
}
