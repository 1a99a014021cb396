// The address keeps the tick, the agent and the fork. It is all in the fragment, with the token.

import { oneAtATime, sleep } from "./api.js";
import { compare } from "./fork.js";
import { seek, toEnd } from "./player.js";
import { state, update, watch } from "./state.js";

const WRITE_PAUSE_MS = 350; // browsers refuse more than about three changes a second

const fragment = () => new URLSearchParams(location.hash.slice(1));
const token = fragment().get("token");

function read() {
  const whole = (name) => (/^\d{1,15}$/.test(fragment().get(name)) ? Number(fragment().get(name)) : null);
  compare(whole("fork"));
  update({ agent: whole("agent"), side: state.fork && whole("side") ? 1 : 0 });
  if (whole("tick") === null && state.status) toEnd();
  else seek(whole("tick") ?? 0);
}

const write = oneAtATime(async () => {
  const { following, wanted, agent, fork, side } = state;
  const parts = { token, tick: following ? null : wanted, agent, fork: fork?.branch, side: side || null };
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(parts).filter(([, v]) => v != null))}`);
  await sleep(WRITE_PAUSE_MS);
});

export function startLink() {
  read();
  watch(["wanted", "following", "agent", "fork", "side"], write);
}

addEventListener("hashchange", () => (state.about && fragment().get("token") === token ? read() : location.reload()));
