// Keeping up with the server: the live stream, the trace's growth, and its overview.

import { get, isIdle, listen, oneAtATime, sleep } from "./api.js";
import { forgetFrames, keep } from "./frames.js";
import { load } from "./player.js";
import { state, trouble, update, watch } from "./state.js";

const POLL_MS = 1000;

export const survey = oneAtATime(async () => {
  const fork = state.fork;
  try {
    const branches = fork ? [0, fork.branch] : [0];
    const overviews = await Promise.all(branches.map((branch) => get("viewer/overview", { branch })));
    if (fork === state.fork) update({ overviews });
    if (!state.status) update({ head: overviews[0].tick });
    trouble("overview", null);
    if (overviews.some((overview) => overview.read_to < overview.tick)) survey();
  } catch (error) {
    trouble("overview", error.message);
  }
});

/** Not beside a live colony, which would have to share the server's time with it. */
const buffer = oneAtATime(async () => {
  const fork = state.fork;
  for (const branch of fork ? [0, fork.branch] : [0]) {
    for (let more = true; more && fork === state.fork; ) {
      while (!isIdle() || state.playing) await sleep(100);
      // A tick that cannot be recomputed says so when it is asked for.
      const buffered = await get("viewer/reel", { branch }).catch(() => ({ ...state.buffered, more: false }));
      if (branch === 0) update({ buffered });
      more = buffered.more;
    }
  }
});

function receive({ status, frame }) {
  const rewound = status.trace !== state.status.trace;
  if (rewound) {
    forgetFrames();
    update({ fork: null, comparison: null, side: 0 });
  }
  keep(0, frame);
  update({ status, head: status.tick });
  trouble("stream", null);
  if (state.following || rewound) {
    update({ wanted: state.following ? frame.tick : Math.min(state.wanted, frame.tick) });
    load();
  }
}

async function follow() {
  for (;;) {
    const refusal = await listen(receive).catch((error) => error);
    const reason = refusal?.status === 401 ? "It has a new token: open its new link." : "Trying again.";
    trouble("stream", `The live stream has stopped. ${refusal?.status === 409 ? refusal.message : reason}`);
    await sleep(POLL_MS);
  }
}

async function poll() {
  for (;;) {
    await sleep(POLL_MS);
    const [overview] = state.overviews;
    const grown = state.status ? overview?.tick !== state.head : state.branches[0].status === "open";
    if (!document.hidden && (grown || state.troubles.overview)) await survey();
  }
}

export function startSource() {
  watch(["fork"], () => {
    survey();
    load();
    if (!state.status) buffer();
  });
  poll();
  if (state.status) follow();
}
