// Frames, unpacked and remembered, so that going back over seen ticks asks for nothing.

import { get } from "./api.js";

const KEPT_BYTES = 96 << 20;
const SPAN = 0xffff;

const kept = new Map();
let keptBytes = 0;

export async function frameAt(branch, tick) {
  return kept.get(`${branch} ${tick}`) ?? keep(branch, await get("viewer/frame", { branch, tick }));
}

export function keep(branch, frame) {
  const key = `${branch} ${frame.tick}`;
  if (kept.get(key)?.digest === frame.digest) return kept.get(key);
  frame.bytes = 4096 + (frame.map ? unpack(frame.map) : 0);
  keptBytes += frame.bytes - (kept.get(key)?.bytes ?? 0);
  kept.set(key, frame);
  for (const [oldest, { bytes }] of kept) {
    if (keptBytes <= KEPT_BYTES) break;
    kept.delete(oldest);
    keptBytes -= bytes;
  }
  return frame;
}

export function forgetFrames() {
  kept.clear();
  keptBytes = 0;
}

/** Turn its text into arrays, in place, and say roughly how large it is. */
function unpack(map) {
  let size = 128 * (map.areas.length + map.grounds.length);
  const bytes = (text) => {
    const binary = atob(text);
    const array = new Uint8Array(binary.length);
    for (let at = 0; at < array.length; at++) array[at] = binary.charCodeAt(at);
    size += array.length;
    return array;
  };
  for (const layer of map.layers) {
    let cells = null; // most layers are switched off, and never need unpacking
    layer.unpackCells = () => (cells ??= bytes(layer.cells));
    size += 2 * layer.cells.length;
    layer.palette = new Uint32Array(bytes(layer.palette).buffer);
  }
  const dots = map.dots;
  dots.ids = new Float64Array(bytes(dots.ids).buffer);
  dots.xy = new Float32Array(new Uint16Array(bytes(dots.xy).buffer));
  for (let at = 0; at < dots.xy.length; at++) dots.xy[at] *= (at & 1 ? map.height : map.width) / SPAN;
  dots.lineages = bytes(dots.lineages);
  dots.headings = dots.headings === null ? null : bytes(dots.headings);
  dots.shades = new Map(Object.entries(dots.shades).map(([name, text]) => [name, bytes(text)]));
  return size + dots.xy.byteLength / 2;
}
