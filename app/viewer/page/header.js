// The top of the page: which trace this is, how it stands, and the live colony's own controls.

import { post } from "./api.js";
import { byId, el, fill, number } from "./dom.js";
import { toEnd } from "./player.js";
import { state, trouble, update, watch } from "./state.js";

const RATES = [1, 3, 10, 30, 100, 1000];

async function steer(route, body) {
  try {
    const { tick, state: condition, rate } = await post(route, body);
    update({ status: { ...state.status, state: condition, rate }, head: Math.max(state.head, tick) });
    if (route === "step" || route === "resume") toEnd();
    trouble("steering", null);
  } catch (error) {
    trouble("steering", error.message);
  }
}

function colonyControls() {
  const [pause, step, rate] = ["colony-pause", "colony-step", "colony-rate"].map(byId);
  byId("colony").hidden = false;
  pause.onclick = () => steer(state.status.state === "paused" ? "resume" : "pause");
  step.onclick = () => steer("step");
  rate.onchange = () => steer("speed", { rate: Number(rate.value) || null });
  let shown;
  watch(["status"], () => {
    const { state: condition, rate: now } = state.status;
    if (shown === `${condition} ${now}`) return;
    shown = `${condition} ${now}`;
    fill(pause, condition === "paused" ? "Resume colony" : "Pause colony");
    pause.disabled = step.disabled = rate.disabled = condition === "ended";
    const rates = [...new Set([...RATES, now ?? 1])].sort((a, b) => a - b);
    const option = (value) => el("option", { value }, value ? `${number(value)} ticks/s` : "Flat out");
    fill(rate, [...rates, 0].map(option)).value = now ?? 0;
  });
}

export function startHeader() {
  if (state.status) colonyControls();
  watch(["status", "troubles"], () => {
    const { trace, note } = state.status ?? state.branches[0];
    const condition = state.troubles.stream ? "offline" : (state.status?.state ?? state.branches[0].status);
    fill(byId("trace"), `${state.about.world} · ${trace}`);
    fill(byId("condition"), condition, note && `: ${note.slice(0, 160)}`).className = `pill ${condition}`;
    document.title = `${trace} · Tickwork`;
    const messages = Object.values(state.troubles).filter(Boolean);
    fill(byId("alert"), messages[0]).hidden = !messages.length;
  });
  watch(["frames"], () => {
    fill(byId("digest"), state.frames[0]?.digest.slice(0, 12));
    if (state.frames.length) document.body.dataset.tick = state.frames[0].tick;
  });
}
