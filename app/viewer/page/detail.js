// A part that fetches what it shows about the current tick.

import { get, oneAtATime, sleep } from "./api.js";
import { empty, fill } from "./dom.js";
import { state, watch } from "./state.js";

// While ticks pass, each answer costs the server a recomputation, and a reader needs time too.
const MOVING_PAUSE_MS = 700;

/** `question` gives a query, an element to show in its place, or nothing while out of sight. */
export function detail(element, route, keys, question, render) {
  let answered = null;
  let pressed = false;
  const refresh = oneAtATime(async () => {
    const query = question();
    if (query instanceof Element) {
      answered = null;
      return void fill(element, query);
    }
    const key = JSON.stringify([query, state.status?.trace]);
    if (!query || key === answered || query.tick === undefined) return;
    answered = key;
    const shown = await get(route, query).then(
      (answer) => render(answer, query),
      (error) => {
        answered = error.status ? answered : null;
        return empty("Nothing to show", error.message);
      },
    );
    while (pressed) await sleep(50); // or the button would vanish between press and release
    fill(element, shown);
    if (state.playing || state.following) await sleep(MOVING_PAUSE_MS);
  });
  element.addEventListener("pointerdown", () => (pressed = true));
  for (const type of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(type, () => (pressed = false));
  watch(["frames", ...keys], refresh);
  return refresh;
}
