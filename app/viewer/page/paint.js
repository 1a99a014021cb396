// Drawing a map. `view` gives the pixel of the map's corner, and the pixels to its unit.

import { state } from "./state.js";

const TURN = 2 * Math.PI;
const DART = [[0, -1.35], [1, 1], [0, 0.45], [-1, 1]];
const MOST_SHAPES = 1500; // in sight; more are written straight into pixels, which is far quicker
const LABELLED_GROUND = 70; // pixels wide, at least

const [sheet, stack] = [document.createElement("canvas"), document.createElement("canvas")];

export const isShown = (layer) => state.layers.get(layer.name) ?? layer.shown;

export function paintLand({ pen, width, height }, map, view) {
  const { inks } = state.theme;
  const inUnits = (draw) => {
    pen.save();
    pen.transform(view.scale, 0, 0, view.scale, view.x, view.y);
    draw();
    pen.restore();
  };
  const layers = map.layers.filter(isShown);
  const ground = new Path2D();
  for (const area of map.grounds) outline(ground, area, 6 / view.scale);
  inUnits(() => {
    pen.fillStyle = inks.ground;
    pen.fill(ground);
    // One stretched image kept to the ground costs far less than one for each layer under a clip.
    Object.assign(pen, { globalCompositeOperation: "source-atop", imageSmoothingEnabled: false });
    if (layers.length) pen.drawImage(flattened(layers), 0, 0, map.width, map.height);
  });
  if (layers.length) rule(pen, map, layers[0], view, width, height);
  inUnits(() => {
    pen.beginPath();
    pen.rect(0, 0, map.width, map.height);
    pen.clip();
    pen.lineCap = pen.lineJoin = "round";
    for (const line of map.lines) {
      pen.beginPath();
      for (const [x, y] of line.points) pen.lineTo(x, y);
      [pen.strokeStyle, pen.lineWidth] = [line.colour, line.width];
      pen.stroke();
    }
    for (const area of map.areas) {
      pen.beginPath();
      outline(pen, area, 4 / view.scale);
      pen.fillStyle = area.colour;
      pen.fill();
    }
  });
  for (const { x, y, width: across, label } of map.grounds) {
    if (label && across * view.scale > Math.max(LABELLED_GROUND, pen.measureText(label).width)) {
      write(pen, label, view.x + x * view.scale + 2, view.y + y * view.scale - 5, "left");
    }
  }
  for (const { x, y, width: across, label } of map.areas) {
    if (label) write(pen, label, view.x + (x + across / 2) * view.scale, view.y + y * view.scale - 5);
  }
}

function flattened(layers) {
  stack.width = Math.max(...layers.map((layer) => layer.width));
  stack.height = Math.max(...layers.map((layer) => layer.height));
  const pen = Object.assign(stack.getContext("2d"), { imageSmoothingEnabled: false });
  for (const layer of layers) pen.drawImage(coloured(layer), 0, 0, stack.width, stack.height);
  return stack;
}

function coloured({ width, height, unpackCells, palette }) {
  const cells = unpackCells();
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);
  for (let at = 0; at < cells.length; at++) pixels[at] = palette[cells[at]];
  if (sheet.width !== width || sheet.height !== height) [sheet.width, sheet.height] = [width, height];
  sheet.getContext("2d").putImageData(image, 0, 0);
  return sheet;
}

/** Hairlines between cells, once they are large enough to be told apart. */
function rule(pen, map, layer, view, width, height) {
  const [across, down] = [map.width * view.scale, map.height * view.scale];
  const [dx, dy] = [across / layer.width, down / layer.height];
  if (Math.min(dx, dy) < 7) return;
  pen.fillStyle = `${state.theme.inks.paper}4d`;
  for (let n = 1, x; n < layer.width && (x = view.x + n * dx) < width; n++) {
    if (x > 0) pen.fillRect(Math.round(x - 0.5), view.y, 1, down);
  }
  for (let n = 1, y; n < layer.height && (y = view.y + n * dy) < height; n++) {
    if (y > 0) pen.fillRect(view.x, Math.round(y - 0.5), across, 1);
  }
}

function outline(pen, { x, y, width, height, shape }, corner) {
  if (shape === "box") return pen.roundRect(x, y, width, height, Math.min(corner, width / 12));
  if (shape === "round") {
    pen.moveTo(x + width, y + height / 2);
    return pen.ellipse(x + width / 2, y + height / 2, width / 2, height / 2, 0, 0, TURN);
  }
  pen.moveTo(x + width / 2, y);
  for (const [u, v] of [[1, 0.42], [1, 1], [0, 1], [0, 0.42]]) pen.lineTo(x + u * width, y + v * height);
  pen.closePath();
}

function write(pen, text, x, y, align = "center") {
  const { paper, text: ink } = state.theme.inks;
  Object.assign(pen, { textAlign: align, lineJoin: "round", lineWidth: 3, strokeStyle: paper, fillStyle: ink });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
}

/** `xy` is where the agents are at this instant, on their way from the frame before. */
export function paintAgents(canvas, frame, xy, view, marked) {
  const { pen, width, height } = canvas;
  const { dots } = frame.map;
  const shade = dots.shades.get(state.shade);
  const colours = shade ? state.about.inks.shades : frame.lineages.map((lineage) => lineage.colour);
  const radius = Math.max(dots.radius * view.scale, 1);
  const [xs, ys] = [new Float32Array(dots.ids.length), new Float32Array(dots.ids.length)];
  const rows = [];
  for (let row = 0; row < xs.length; row++) {
    const x = (xs[row] = view.x + xy[2 * row] * view.scale);
    const y = (ys[row] = view.y + xy[2 * row + 1] * view.scale);
    if (x > -radius && y > -radius && x < width + radius && y < height + radius) rows.push(row);
  }
  const crowd = { rows, xs, ys, radius, colours, inks: shade ?? dots.lineages, headings: dots.headings };
  (rows.length > MOST_SHAPES ? stamp : draw)(pen, crowd);
  label(pen, crowd, dots.labels.map((name, row) => (marked.has(dots.ids[row]) ? "" : name)));
  for (const id of marked) {
    const row = dots.ids.indexOf(id);
    if (row >= 0) ring(pen, xs[row], ys[row], radius, dots.labels[row] ?? `Agent ${id}`);
  }
}

function draw(pen, { rows, xs, ys, radius, colours, inks, headings }) {
  Object.assign(pen, { strokeStyle: state.theme.inks.outline, lineJoin: "round" });
  pen.lineWidth = Math.min(radius / 2.2, 2.5);
  for (const row of rows) {
    pen.beginPath();
    if (headings && radius > 2.5) {
      const angle = (headings[row] * TURN) / 256;
      const [cos, sin] = [radius * Math.cos(angle), radius * Math.sin(angle)];
      for (const [u, v] of DART) pen.lineTo(xs[row] + u * cos - v * sin, ys[row] + u * sin + v * cos);
      pen.closePath();
    } else {
      pen.arc(xs[row], ys[row], radius, 0, TURN);
    }
    pen.stroke();
    pen.fillStyle = colours[inks[row]];
    pen.fill();
  }
}

let stamped = null;

function stamp(pen, { rows, xs, ys, radius, colours, inks }) {
  const { width, height } = pen.canvas;
  if (stamped?.width !== width || stamped.height !== height) stamped = new ImageData(width, height);
  const pixels = new Uint32Array(stamped.data.buffer).fill(0);
  const bytes = colours.flatMap((c) => [1, 3, 5].map((at) => parseInt(c.slice(at, at + 2), 16)).concat(255));
  const words = new Uint32Array(Uint8Array.from(bytes).buffer);
  const side = Math.max(Math.round(2 * Math.min(radius, 12) * devicePixelRatio), 2);
  const insets = Array.from({ length: side }, (_, y) => {
    return Math.round(side / 2 - Math.sqrt((side / 2) ** 2 - (y + 0.5 - side / 2) ** 2));
  });
  for (const row of rows) {
    const left = Math.round(xs[row] * devicePixelRatio - side / 2);
    const top = Math.round(ys[row] * devicePixelRatio - side / 2);
    const word = words[inks[row]];
    for (let y = Math.max(top, 0); y < Math.min(top + side, height); y++) {
      const stop = y * width + Math.min(left + side - insets[y - top], width);
      for (let at = y * width + Math.max(left + insets[y - top], 0); at < stop; at++) pixels[at] = word;
    }
  }
  pen.putImageData(stamped, 0, 0);
}

/** Names go wherever they cover neither another name nor another agent. */
function label(pen, { rows, xs, ys, radius }, labels) {
  if (!labels.length) return;
  const taken = rows.map((row) => [xs[row], ys[row], radius, radius]);
  for (const row of rows.filter((row) => labels[row])) {
    const [x, y, half] = [xs[row], ys[row] + radius + 9, pen.measureText(labels[row]).width / 2];
    if (taken.some(([u, v, w, h]) => Math.abs(u - x) < w + half && Math.abs(v - y) < h + 6)) continue;
    taken.push([x, y, half + 2, 6]);
    write(pen, labels[row], x, y + 4);
  }
}

function ring(pen, x, y, radius, name) {
  const { paper, text } = state.theme.inks;
  const reach = 1.4 * radius + 6;
  pen.beginPath();
  pen.arc(x, y, reach, 0, TURN);
  for (const [strokeStyle, lineWidth] of [[paper, 5], [text, 2]]) {
    Object.assign(pen, { strokeStyle, lineWidth }).stroke();
  }
  const half = pen.measureText(name).width / 2 + 7;
  pen.beginPath();
  pen.roundRect(x - half, y - reach - 24, 2 * half, 19, 6);
  Object.assign(pen, { fillStyle: text }).fill();
  Object.assign(pen, { fillStyle: paper, textAlign: "center" }).fillText(name, x, y - reach - 10.5);
}
