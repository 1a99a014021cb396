// Light and dark: the system's choice, until a person makes one.

import { state, update } from "./state.js";

const ON_CANVAS = ["panel", "raised", "line", "quiet", "fill", "fork", "series", "births", "deaths", "failures", "actions"];
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

export function applyTheme() {
  const root = document.documentElement;
  const chosen = localStorage.getItem("tickwork-theme");
  const name = (chosen ? chosen === "dark" : prefersDark.matches) ? "dark" : "light";
  root.dataset.theme = name;
  const inks = state.about?.inks.themes[name];
  root.style.setProperty("--paper", inks?.paper ?? "var(--panel)");
  const style = getComputedStyle(root);
  const colours = Object.fromEntries(ON_CANVAS.map((key) => [key, style.getPropertyValue(`--${key}`)]));
  update({ theme: { name, inks, colours } });
}

export function switchTheme() {
  localStorage.setItem("tickwork-theme", state.theme.name === "dark" ? "light" : "dark");
  applyTheme();
}

prefersDark.onchange = applyTheme;
