// The timeline: births above its line, deaths below, and a pin for each failure or action.

import { byId, el, fill, number, onDrag, surface } from "./dom.js";
import { seek } from "./player.js";
import { end, state, watch } from "./state.js";

export const MARKS = ["births", "deaths", "failures", "actions"];
const [INSET, MIDDLE, REACH, BAR] = [7, 28, 17, 4]; // pixels

const marksOf = (name) => state.overviews[state.side]?.marks[name] ?? [];

/** Go to the next or the previous mark. In a long trace, that is a bucket's first or last. */
export function jump(direction, names = MARKS) {
  const ticks = names.flatMap(marksOf).flatMap(([first, last]) => [first, last]);
  const ahead = ticks.filter((tick) => direction * (tick - state.wanted) > 0);
  if (ahead.length) seek(direction > 0 ? Math.min(...ahead) : Math.max(...ahead));
}

function draw(canvas) {
  const { pen, width, height } = surface(canvas);
  const colours = state.theme.colours;
  const xOf = (tick) => INSET + ((width - 2 * INSET) * tick) / (end() || 1);
  const box = (colour, ...place) => Object.assign(pen, { fillStyle: colour }).fillRect(...place);
  const text = (words, colour, x, y) => {
    const half = pen.measureText(words).width / 2;
    Object.assign(pen, { fillStyle: colour, textAlign: "center" });
    pen.fillText(words, Math.max(half, Math.min(x, width - half)), y);
  };
  box(colours.raised, INSET, MIDDLE - REACH - 2, xOf(state.wanted) - INSET, 2 * REACH + 4);
  box(colours.line, INSET, MIDDLE - 0.5, width - 2 * INSET, 1);
  if (state.buffered?.frames) box(colours.line, INSET, MIDDLE + REACH + 2, xOf(state.buffered.frames - 1) - INSET, 2);
  const step = roundStep((110 * end()) / width);
  for (let tick = 0; tick <= end(); tick += step) text(number(tick), colours.quiet, xOf(tick), height - 5);

  // A bar spans whole buckets, or the bars would beat against them.
  const bucket = state.overviews[state.side]?.bucket_ticks ?? 1;
  const span = bucket * Math.max(Math.ceil((BAR * end()) / width / bucket), 1);
  const bars = [binned("births", span), binned("deaths", span)];
  const most = Math.max(1, ...bars.flatMap((counts) => [...counts.values()]));
  const thick = Math.min(xOf(span) - INSET - 1, 8);
  bars.forEach((counts, below) => {
    for (const [tick, count] of counts) {
      const length = 2 + (REACH - 3) * Math.sqrt(count / most);
      box(colours[MARKS[below]], xOf(tick) - thick / 2, below ? MIDDLE + 1 : MIDDLE - 1 - length, thick, length);
    }
  });
  for (const [name, y] of [["actions", 6], ["failures", 2 * MIDDLE - 10]]) {
    for (const [tick] of marksOf(name)) {
      box(colours[name], xOf(tick) - 0.5, Math.min(y, MIDDLE), 1, Math.abs(MIDDLE - y));
      pen.beginPath();
      pen.arc(xOf(tick), y, 3.5, 0, 2 * Math.PI);
      pen.fill();
    }
  }
  const parted = state.comparison?.diverged_at;
  if (parted != null) {
    box(colours.fork, xOf(parted) - 1, 0, 2, 2 * MIDDLE - 7);
    text("first divergence", colours.fork, xOf(parted) + (xOf(parted) > width - 110 ? -50 : 50), 9);
  }
  box(colours.fill, xOf(state.wanted) - 1, MIDDLE - REACH - 4, 2, 2 * REACH + 8);
  pen.beginPath();
  pen.arc(xOf(state.wanted), MIDDLE, 6, 0, 2 * Math.PI);
  Object.assign(pen, { strokeStyle: colours.panel, lineWidth: 4 }).stroke();
  pen.fill();
  Object.assign(canvas, { ariaValueNow: state.wanted, ariaValueMax: end(), ariaBusy: state.buffered?.more ?? !state.status });
}

function binned(name, span) {
  const counts = new Map();
  for (const [first, , count] of marksOf(name)) {
    const middle = Math.min(first - (first % span) + (span - 1) / 2, end());
    counts.set(middle, (counts.get(middle) ?? 0) + count);
  }
  return counts;
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

export function startTimeline() {
  const canvas = byId("timeline");
  onDrag(canvas, (x) => seek((end() * (x - INSET)) / (canvas.clientWidth - 2 * INSET)));
  new ResizeObserver(() => draw(canvas)).observe(canvas);
  watch(["wanted", "head", "overviews", "buffered", "comparison", "side", "theme"], () => draw(canvas));

  const reading = el("span.quiet");
  const chips = MARKS.map((name) => {
    const onclick = (event) => jump(event.shiftKey ? -1 : 1, [name]);
    return el("button.chip", { "--swatch": `var(--${name})`, title: "Go to the next; with Shift, the previous", onclick });
  });
  fill(byId("marks"), reading, chips);
  watch(["overviews", "side"], () => {
    const behind = state.overviews.find((overview) => overview.read_to < overview.tick);
    fill(reading, behind && `Reading the trace, ${Math.floor((100 * behind.read_to) / behind.tick)}%`);
    MARKS.forEach((name, at) => {
      const total = marksOf(name).reduce((sum, [, , count]) => sum + count, 0);
      fill(chips[at], `${number(total)} ${total === 1 ? name.slice(0, -1) : name}`).disabled = !total;
    });
  });
}
