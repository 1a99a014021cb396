// Which tick is shown: seeking, playing, and the controls for both.

import { oneAtATime } from "./api.js";
import { byId, el, fill, number } from "./dom.js";
import { frameAt } from "./frames.js";
import { end, state, trouble, update, watch } from "./state.js";

const SPEEDS = [1, 3, 10, 30, 100, 1000, 10000];

export const load = oneAtATime(async () => {
  const { wanted, head, fork } = state;
  try {
    const beside = fork ? [frameAt(fork.branch, Math.min(wanted, fork.tick))] : [];
    const frames = await Promise.all([frameAt(0, Math.min(wanted, head)), ...beside]);
    if (fork === state.fork) update({ frames });
    trouble("frame", null);
  } catch (error) {
    update({ playing: false });
    trouble("frame", `Tick ${number(wanted)} cannot be shown. ${error.message}`);
  }
});

function aim(tick) {
  update({ wanted: Math.max(0, Math.min(Math.round(tick), end())) });
  load();
}

export function seek(tick) {
  update({ following: false, playing: false });
  aim(tick);
}

export function toEnd() {
  update({ following: state.status !== null, playing: false });
  aim(state.status ? state.head : end());
}

export function playOrPause() {
  if (state.playing || state.following) return seek(state.wanted);
  if (state.wanted >= end() && !state.status) aim(0);
  update({ playing: true });
}

export function changeSpeed(steps) {
  update({ speed: SPEEDS[SPEEDS.indexOf(state.speed) + steps] ?? state.speed });
}

/** The clock sets the pace, so a trace that is slow to recompute skips ticks and keeps time. */
function keepTime() {
  let before = null;
  let owed = 0;
  const advance = (now) => {
    if (!state.playing) return void (before = null);
    owed += (state.speed * Math.min(Math.max(now - before, 0), 250)) / 1000;
    before = now;
    if (owed >= 1) aim(state.wanted + Math.floor(owed));
    owed %= 1;
    if (state.wanted >= end()) toEnd();
    requestAnimationFrame(advance);
  };
  watch(["playing"], () => {
    if (state.playing && before === null) advance((before = performance.now()));
  });
}

export function startPlayer() {
  keepTime();
  const [play, speed, tick, live] = ["play", "speed", "tick", "live"].map(byId);
  fill(speed, SPEEDS.map((value) => el("option", { value }, `${number(value)} ticks/s`)));
  play.onclick = playOrPause;
  live.onclick = toEnd;
  byId("back").onclick = () => seek(state.wanted - 1);
  byId("forward").onclick = () => seek(state.wanted + 1);
  speed.onchange = () => update({ speed: Number(speed.value) });
  tick.onfocus = () => seek(state.wanted);
  tick.onchange = () => {
    seek(Number(tick.value));
    tick.value = state.wanted;
  };
  watch(["wanted"], () => (tick.value = state.wanted));
  watch(["head", "fork"], () => fill(byId("head"), `of ${number(end())}`));
  watch(["playing", "following", "speed", "status"], () => {
    play.ariaPressed = state.playing || state.following;
    live.ariaPressed = state.following;
    live.hidden = !state.status;
    speed.value = state.speed;
  });
}
