// The tables that any world gets.

import { detail } from "./detail.js";
import { el, link, number } from "./dom.js";
import { branchOf, choose, state } from "./state.js";

export function tablesPane(side, isShown) {
  const element = el("div.tables");
  let page = 0;
  const question = () => isShown() && { tick: state.frames[side]?.tick, branch: branchOf(side), page };
  const refresh = detail(element, "viewer/tables", ["view"], question, (answer) => {
    const turn = (text, to) => {
      const onclick = () => ((page = to), refresh());
      return el("button", { onclick, disabled: to < 0 || to >= answer.pages }, text);
    };
    const pager = answer.pages > 1 && [
      el("span.quiet", {}, `Page ${number(answer.page + 1)} of ${number(answer.pages)}`),
      turn("Previous", answer.page - 1),
      turn("Next", answer.page + 1),
    ];
    const agents = card(answer.agents, pager, (id) => link(String(id), () => choose(id, side)));
    agents.classList.add("wide");
    return [...answer.tables.map((table) => card(table)), agents];
  });
  return element;
}

const cell = (value) => (typeof value === "number" ? number(value) : String(value ?? ""));

function card({ title, columns, rows }, controls = false, firstCell = cell) {
  const line = (row) => el("tr", {}, row.map((value, at) => el("td", {}, (at ? cell : firstCell)(value))));
  const table = el("table", {}, el("tr", {}, columns.map((name) => el("th", {}, name))), rows.map(line));
  return el(
    "section.card",
    {},
    el("div.row", {}, el("h3.spacer", {}, title), controls),
    rows.length ? el("div.scroll", {}, table) : el("p.quiet", {}, "There are none at this tick."),
  );
}
