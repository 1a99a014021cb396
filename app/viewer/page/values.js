// Any plain value, laid out to be read.

import { el, number } from "./dom.js";

const OPEN_DEPTH = 2;
const OPEN_ITEMS = 8;
const unfolded = new Map(); // by path, so that a fold stays as it was set from tick to tick

const isNumber = (value) => typeof value === "number";
const isSimple = (value) => value === null || typeof value !== "object";
const isWords = (value) => Array.isArray(value) && value.every((item) => isSimple(item) && String(item).length < 25);
const isBars = (list) => list.length > 4 && list.length <= 48 && list.every((item) => isNumber(item) && item >= 0);
const isFlat = (value) => !isSimple(value) && !Array.isArray(value) && Object.values(value).every(isSimple);
const fitsOnALine = (value) => isSimple(value) || (isWords(value) && (value.length <= 12 || isBars(value)));
const percent = (share) => ({ "--share": `${100 * share}%` });
const spell = (value) => (isNumber(value) ? number(value) : String(value ?? "none"));

export function valueView(value, path = []) {
  if (isSimple(value)) return el("span", { title: String(value) }, spell(value));
  if (Array.isArray(value)) return listView(value, path);
  const entries = Object.entries(value).map(([name, item]) => [name === "$" ? "class" : name, item]);
  const rows = entries.flatMap(([name, item]) => {
    const inner = [...path, name];
    const isShare = isNumber(item) && item >= 0 && item <= 1 && (!Number.isInteger(item) || allShares(value));
    if (isShare) return [el("dt", {}, name), el("dd.meter", { title: item }, item.toFixed(3), el("i", percent(item)))];
    if (fitsOnALine(item)) return [el("dt", {}, name), el("dd", {}, valueView(item, inner))];
    return [fold(name, item, inner)];
  });
  return el("dl.fields", {}, rows);
}

/** JSON writes 1.0 as 1, so a whole number counts as a share only in the company of shares. */
function allShares(record) {
  const values = Object.values(record);
  return values.every((v) => isNumber(v) && v >= 0 && v <= 1) && !values.every(Number.isInteger);
}

function listView(items, path) {
  if (!items.length) return el("span.quiet", {}, "none");
  if (isBars(items)) {
    const most = Math.max(...items) || 1;
    const bar = (item, at) => el("i", { ...percent(item / most), title: `${at}: ${number(item)}` });
    return el("div.spark", { role: "img", ariaLabel: items.map(number).join(", ") }, items.map(bar));
  }
  if (isWords(items)) return el("div.row.tags", {}, items.map((item) => el("span.tag", {}, spell(item))));
  if (items.every(isFlat) && new Set(items.map((item) => Object.keys(item).join())).size === 1) {
    const row = (tag, cells) => el("tr", {}, cells.map((cell) => el(tag, {}, spell(cell))));
    const rows = items.map((item) => row("td", Object.values(item)));
    return el("div.scroll", {}, el("table", {}, row("th", Object.keys(items[0])), rows));
  }
  const line = (item, at) => (fitsOnALine(item) ? valueView(item) : fold(item.$ ?? item.name ?? at, item, [...path, at]));
  return el("div.lines", {}, items.map(line));
}

/** What is folded away is not built until it is opened. */
function fold(name, value, path) {
  const key = JSON.stringify(path);
  const shallow = path.length <= OPEN_DEPTH + isFlat(value);
  const open = unfolded.get(key) ?? (shallow && Object.keys(value).length <= OPEN_ITEMS);
  const build = () => details.children.length < 2 && details.append(valueView(value, path));
  const onclick = () => {
    unfolded.set(key, !details.open);
    build();
  };
  const details = el("details.whole", { open }, el("summary", { onclick }, String(name)));
  if (open) build();
  return details;
}
