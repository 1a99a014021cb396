// Making elements. A child that is not an element becomes text: nothing is ever parsed as HTML.

export const byId = (id) => document.getElementById(id);

export function el(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("--")) element.style.setProperty(key, value);
    else element[key] = value;
  }
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

export const empty = (title, text) => el("div.empty", {}, el("h2", {}, title), el("p", {}, text));

export const link = (text, onclick) => el("button.link", { type: "button", onclick }, text);

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e15 || (size < 1e-4 && value !== 0)) return value.toExponential(2);
  return size >= 100 || Number.isInteger(value) ? whole.format(Math.round(value)) : short.format(value);
}

/** A canvas's context, cleared, with one unit to a CSS pixel, and its size in those. */
export function surface(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const [across, down] = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  const pen = canvas.getContext("2d");
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.font = '11px Inter, -apple-system, "Segoe UI", Roboto, Arial, sans-serif';
  return { pen, width, height };
}

/** Report the pointer's x in the element, from a press until its release. */
export function onDrag(element, report) {
  element.onpointerdown = (event) => {
    element.setPointerCapture(event.pointerId);
    report(event.offsetX);
  };
  element.onpointermove = (event) => element.hasPointerCapture(event.pointerId) && report(event.offsetX);
}
