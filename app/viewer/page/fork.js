// Forking from the tick shown, and what first differs between the fork and the original.

import { get, post } from "./api.js";
import { byId, el, fill, link, number } from "./dom.js";
import { onSubmit, parsed } from "./forms.js";
import { seek } from "./player.js";
import { state, trouble, update, watch } from "./state.js";
import { valueView } from "./values.js";

const [FEWEST_TICKS, MOST_TICKS] = [100, 1000]; // that a fork runs unless told

const forkTick = () => Math.min(state.wanted, state.head);
const usualTicks = () => (state.head > forkTick() ? Math.min(state.head - forkTick(), MOST_TICKS) : FEWEST_TICKS);
const labelOf = ({ branch, parent }) => `Fork ${branch}, from tick ${number(parent.tick)}`;

/** Show a branch beside the original, or none for 0. */
export async function compare(branch) {
  const found = branch ? state.branches[branch] : null;
  const fork = found ? { ...found, label: labelOf(found) } : null;
  update({ fork, comparison: null, side: 0, frames: state.frames.slice(0, 1) });
  trouble("diff", null);
  if (!fork) return state.wanted > state.head && seek(state.head);
  try {
    const comparison = await get("diff", { right: branch });
    if (state.fork === fork) update({ comparison });
  } catch (error) {
    trouble("diff", `The branches cannot be compared. ${error.message}`);
  }
}

function difference() {
  if (!state.comparison) return [];
  const { diverged_at: tick, difference: first, note } = state.comparison;
  if (tick === null) return el("p", {}, "The two branches are the same.");
  return [
    el("h3", {}, "First divergence"),
    el("p", {}, link(`Tick ${number(tick)}`, () => seek(tick)), first && `: ${first.subject} ${first.field}`),
    first && valueView({ original: first.left, fork: first.right }),
    note && el("p.quiet", {}, note),
  ];
}

function branchButton(branch) {
  const shown = state.fork?.branch === branch.branch;
  const onclick = () => compare(shown ? 0 : branch.branch);
  const title = `${shown ? "Hide" : "Show"} ${branch.trace}`;
  return el("button", { ariaPressed: shown, onclick, title }, labelOf(branch));
}

export function startFork() {
  const form = byId("fork");
  const { key, value, ticks } = form.elements;
  let settings = new Map();
  key.onfocus = async () => {
    settings = new Map(Object.entries(await get("viewer/settings", { tick: forkTick() }).catch(() => ({}))));
    fill(byId("settings"), [...settings].map(([name, now]) => el("option", { value: name }, `now ${now}`)));
  };
  key.oninput = () => (value.placeholder = settings.has(key.value) ? `now ${settings.get(key.value)}` : "");
  onSubmit(form, async (say) => {
    const at = forkTick();
    const last = at + (Number(ticks.value) || usualTicks());
    const setting = typeof settings.get(key.value) === "string" ? value.value : parsed(value.value);
    say(`Running the fork to tick ${number(last)}…`);
    const made = await post("fork", { at, ticks: last, set: { [key.value.trim()]: setting } });
    update({ branches: await get("branches") });
    await compare(made.branch);
    seek(state.comparison?.diverged_at ?? at);
    return `Saved as ${made.trace}.`;
  });
  watch(["wanted", "head"], () => {
    fill(form.querySelector("button"), `Fork from tick ${number(forkTick())}`);
    ticks.placeholder = usualTicks();
  });
  watch(["branches", "fork"], () => fill(byId("branches"), state.branches.slice(1).map(branchButton)));
  watch(["comparison"], () => fill(byId("difference"), difference()));
}
