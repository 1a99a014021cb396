// All that the page knows. Parts watch the keys that they show, and are redrawn once a frame.

export const state = {
  about: null,
  branches: [],
  status: null, // of the live colony, if there is one
  head: 0,
  wanted: 0, // the tick asked for; `frames` may still show an earlier wish
  frames: [], // of the trace served and, beside it, of the fork
  overviews: [],
  buffered: null, // how many frames the server has made ahead, and whether more will come
  fork: null, // the branch shown beside the trace
  comparison: null,
  following: false,
  playing: false,
  speed: 10,
  agent: null,
  side: 0, // the pane whose agent is inspected
  view: "map",
  panel: "agent",
  layers: new Map(), // those that were switched on or off, by name
  shade: "",
  camera: { zoom: 1, x: 0.5, y: 0.5 },
  theme: null,
  troubles: {}, // messages, by what went wrong
};

const watchers = [];
let changed = new Set();

export function update(changes) {
  for (const [key, value] of Object.entries(changes)) {
    if (state[key] === value) continue;
    state[key] = value;
    if (!changed.size) requestAnimationFrame(notify);
    changed.add(key);
  }
}

export function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

export function trouble(what, message) {
  if (state.troubles[what] !== message) update({ troubles: { ...state.troubles, [what]: message } });
}

export const branchOf = (side) => (side && state.fork ? state.fork.branch : 0);

/** The last tick of the timeline. */
export const end = () => Math.max(state.head, state.fork?.tick ?? 0);

export function choose(agent, side = state.side) {
  update({ agent, side, panel: state.panel === "why" ? "why" : "agent" });
}

function notify() {
  const keys = changed;
  changed = new Set();
  for (const watcher of watchers) if (watcher.keys.some((key) => keys.has(key))) watcher.react();
}
