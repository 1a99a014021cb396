// The chosen agent: what it is at this tick, and why it did what it did.

import { detail } from "./detail.js";
import { byId, el, empty, link, number } from "./dom.js";
import { seek } from "./player.js";
import { branchOf, choose, state, update } from "./state.js";
import { valueView } from "./values.js";

const KEYS = ["agent", "side", "panel"];
const trail = []; // where the walk along causes has been

function question(panel, hint) {
  if (state.panel !== panel) return null;
  if (state.agent === null) return empty("No agent is chosen", hint);
  return { tick: state.frames[state.side]?.tick, agent: state.agent, branch: branchOf(state.side) };
}

function heading({ agent, tick, branch }, ...more) {
  const where = `at tick ${number(tick)}${branch ? " of the fork" : ""}`;
  return el("div.row", {}, el("h2", {}, `Agent ${agent}`), el("span.quiet.spacer", {}, where), more);
}

function dossier({ kind, lineage, fate, events, values }, query) {
  const section = (title, body) => el("section", {}, el("h3", {}, title), body);
  const event = ([text, other, failed]) => {
    const visit = other !== null && other >= 0 && link(`Go to ${other}`, () => choose(other));
    return el(failed ? "li.event.failed" : "li.event", {}, text, " ", visit);
  };
  const names = [...new Set([kind, lineage])].map((name) => el("span.pill", {}, name));
  return [
    heading(query, link("Why?", () => update({ panel: "why" }))),
    el("div.row", {}, kind.toLowerCase() === lineage.toLowerCase() ? names[0] : names, fate.join(", ")),
    ...Object.entries(events).map(([title, lines]) => section(title, el("ul.lines", {}, lines.map(event)))),
    ...Object.entries(values).map(([title, value]) => section(title, valueView(value, [title]))),
  ];
}

function goTo({ tick, agent }) {
  update({ agent: agent ?? state.agent });
  seek(tick);
}

function causes(root, query) {
  const item = (cause) => {
    if (cause.kind === "more") return el("li.cause.quiet", {}, cause.text);
    const onclick = () => {
      const moves = cause.tick !== query.tick || (cause.agent ?? query.agent) !== query.agent;
      if (moves) trail.push(query);
      goTo(cause);
    };
    const who = cause.agent === null ? "the world" : `agent ${cause.agent}`;
    const place = el("small", {}, `tick ${number(cause.tick)} · ${who}`);
    const button = el("button.cause", { onclick }, place, cause.text, cause.cut && " …");
    return el("li", {}, button, cause.causes.length > 0 && el("ul", {}, cause.causes.map(item)));
  };
  return [
    heading(query, trail.length > 0 && link("Back", () => goTo(trail.pop()))),
    el("p.quiet", {}, root.causes.length ? "Causes stand under events. Click to go there." : root.text),
    el("ul.causes", {}, root.causes.map(item)),
  ];
}

export function startInspector() {
  const hint = "Click one on the map or in the tables";
  const agent = () => question("agent", `${hint}, to see its state, beliefs, mail and intents.`);
  const why = () => question("why", `${hint}, to follow what it did back to the causes.`);
  detail(byId("dossier"), "viewer/agent", KEYS, agent, dossier);
  detail(byId("panel-why"), "why", KEYS, why, causes);
  byId("find").onsubmit = (event) => {
    event.preventDefault();
    choose(Number(event.target.elements.agent.value));
    event.target.reset();
  };
}
