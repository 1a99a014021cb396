// One pane's map: its camera, the pointer, and agents gliding from one frame to the next.

import { el, fill, number, surface } from "./dom.js";
import { paintAgents, paintLand } from "./paint.js";
import { choose, state, update, watch } from "./state.js";

const MARGIN = { x: 16, y: 24 };
const MAX_ZOOM = 200;
const LONGEST_GLIDE_MS = 300;
const GLIDE_TICKS = 4; // frames further apart than this do not show a path
const calm = matchMedia("(prefers-reduced-motion: reduce)");

export function zoomBy(factor) {
  const zoom = Math.max(1, Math.min(state.camera.zoom * factor, MAX_ZOOM));
  update({ camera: zoom > 1 ? { ...state.camera, zoom } : { zoom, x: 0.5, y: 0.5 } });
}

export function mapPane(side) {
  const [land, agents, caption] = [el("canvas"), el("canvas"), el("span.caption")];
  const element = el("div.map", { role: "img", ariaLabel: "Map" }, land, agents, caption);
  let frame = null;
  let glide = null; // where the agents set out from, when, and for how long
  let xy = null;
  let hovered = null;
  let arrived = 0;
  let request = 0;

  function view() {
    const { width, height } = frame.map;
    const [across, down] = [element.clientWidth, element.clientHeight];
    const { zoom, x, y } = state.camera;
    const fit = Math.min((across - 2 * MARGIN.x) / width, (down - 2 * MARGIN.y) / height);
    const scale = zoom * Math.max(fit, 1e-9);
    return { scale, x: across / 2 - x * width * scale, y: down / 2 - y * height * scale };
  }

  const visible = () => frame?.map && element.clientWidth > 0 && element.clientHeight > 0;

  function drawAgents() {
    cancelAnimationFrame(request);
    if (!visible()) return;
    const share = glide ? (performance.now() - glide.began) / glide.ms : 1;
    const to = (xy = frame.map.dots.xy);
    if (share < 1) {
      xy = glide.from.map((from, at) => from + (to[at] - from) * share);
      request = requestAnimationFrame(drawAgents);
    }
    paintAgents(surface(agents), frame, xy, view(), new Set([state.agent, hovered]));
  }

  function draw() {
    const next = state.frames[side];
    if (next !== frame) {
      const now = performance.now();
      const from = xy && origins(frame, xy, next);
      glide = from && { from, began: now, ms: Math.min(now - arrived, LONGEST_GLIDE_MS) };
      [frame, arrived, xy] = [next, now, null];
    }
    if (!visible()) return;
    const { ids, total } = frame.map.dots;
    const sampled = ids.length < total && `Showing ${number(ids.length)} of ${number(total)} agents`;
    fill(caption, [frame.map.caption, sampled].filter(Boolean).join(". "));
    paintLand(surface(land), frame.map, view());
    drawAgents();
  }

  function agentAt({ offsetX, offsetY }) {
    if (!xy) return null;
    const { scale, x, y } = view();
    const { ids, radius } = frame.map.dots;
    const [u, v] = [(offsetX - x) / scale, (offsetY - y) / scale];
    let [nearest, least] = [null, (radius + 8 / scale) ** 2];
    for (let row = 0; row < ids.length; row++) {
      const distance = (xy[2 * row] - u) ** 2 + (xy[2 * row + 1] - v) ** 2;
      if (distance <= least) [nearest, least] = [ids[row], distance];
    }
    return nearest;
  }

  function hover(agent) {
    if (agent === hovered) return;
    hovered = agent;
    element.classList.toggle("pointing", agent !== null);
    drawAgents();
  }

  function pan(dx, dy) {
    const [{ scale }, { zoom, x, y }] = [view(), state.camera];
    const within = (share) => Math.max(0, Math.min(share, 1));
    const [width, height] = [frame.map.width * scale, frame.map.height * scale];
    if (zoom > 1) update({ camera: { zoom, x: within(x - dx / width), y: within(y - dy / height) } });
  }

  let dragged = 0;
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    dragged = 0;
  };
  element.onpointermove = (event) => {
    if (!element.hasPointerCapture(event.pointerId)) return hover(agentAt(event));
    dragged += Math.hypot(event.movementX, event.movementY);
    pan(event.movementX, event.movementY);
  };
  element.onpointerleave = () => hover(null);
  element.onclick = (event) => {
    const agent = agentAt(event);
    if (dragged < 5 && agent !== null) choose(agent, side);
  };
  element.onwheel = (event) => {
    event.preventDefault();
    const before = state.camera.zoom;
    zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)));
    const slip = 1 - state.camera.zoom / before; // of the point under the pointer, which should stay
    pan(slip * (event.offsetX - element.clientWidth / 2), slip * (event.offsetY - element.clientHeight / 2));
  };
  new ResizeObserver(draw).observe(element);
  watch(["frames", "camera", "layers", "theme"], draw);
  watch(["agent", "shade"], drawAgents);
  return element;
}

/** Where each agent of `next` was drawn last. One that is new, or has leapt, does not glide. */
function origins(frame, xy, next) {
  if (calm.matches || !frame?.map || !next?.map || Math.abs(next.tick - frame.tick) > GLIDE_TICKS) return null;
  const { width, height, dots } = next.map;
  if (width !== frame.map.width || height !== frame.map.height) return null;
  const [before, from] = [frame.map.dots.ids, dots.xy.slice()];
  const leap = Math.min(Math.min(width, height) * 0.7, 60 * dots.radius) ** 2;
  for (let row = 0, old = 0; row < dots.ids.length; row++) {
    while (before[old] < dots.ids[row]) old++;
    const [x, y] = [xy[2 * old], xy[2 * old + 1]];
    if (before[old] === dots.ids[row] && (x - from[2 * row]) ** 2 + (y - from[2 * row + 1]) ** 2 < leap) {
      from[2 * row] = x;
      from[2 * row + 1] = y;
    }
  }
  return from;
}
