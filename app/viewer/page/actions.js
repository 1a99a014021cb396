// The form for player actions, made from the fields that the world's Input classes declare.

import { post } from "./api.js";
import { byId, el, empty, fill, number } from "./dom.js";
import { onSubmit, parsed } from "./forms.js";
import { state } from "./state.js";

function control({ type, choices, required, nullable, default: usual }) {
  if (type === "flag" || type === "choice") {
    const values = [...(nullable ? [null] : []), ...(type === "flag" ? [false, true] : choices)];
    const select = el("select", {}, values.map((value) => el("option", { selected: value === usual }, String(value ?? "none"))));
    return { input: select, read: () => values[select.selectedIndex] };
  }
  const numeric = type === "integer" || type === "number";
  const input = el("input", {
    type: numeric ? "number" : "text",
    step: type === "number" ? "any" : "1",
    required: required && !nullable,
    value: usual ?? "",
    placeholder: type === "json" ? "JSON" : nullable ? "none" : "",
  });
  const read = () => {
    if (input.value === "" && (nullable || type !== "text")) return nullable ? null : undefined;
    return numeric ? Number(input.value) : type === "json" ? parsed(input.value) : input.value;
  };
  return { input, read };
}

function actionForm({ name, about, fields }) {
  const controls = fields.map((field) => ({ name: field.name, ...control(field) }));
  const form = el(
    "form",
    {},
    about && el("p.quiet", {}, about),
    controls.map((one) => el("label", {}, one.name, one.input)),
    el("button.primary", {}, `Send ${name}`),
    el("output"),
  );
  let unsure = null; // the last action that got no answer: sent again, it keeps its key and applies once
  onSubmit(form, async (say) => {
    const action = { $: name, ...Object.fromEntries(controls.map((one) => [one.name, one.read()])) };
    say(state.status.state === "paused" ? "The colony is paused, so this waits for its next tick." : "Sending…");
    const text = JSON.stringify(action);
    if (unsure?.text !== text) unsure = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    const { tick, refused } = await post("actions", { action, key: unsure.key });
    unsure = null;
    if (refused !== null) throw new Error(`Refused at tick ${number(tick)}: ${refused}`);
    return `Applied at tick ${number(tick)}.`;
  });
  return form;
}

export function startActions() {
  const [panel, { actions, world }] = [byId("panel-act"), state.about];
  if (!actions.length) return fill(panel, empty("No player actions", `${world} has no Input classes.`));
  if (!state.status) return fill(panel, empty("This is a recording", "Players can act in a colony under tickwork serve."));
  const forms = actions.map(actionForm);
  const onchange = () => forms.forEach((form, at) => (form.hidden = at !== kind.selectedIndex));
  const kind = el("select", { ariaLabel: "Action", onchange }, actions.map(({ name }) => el("option", {}, name)));
  fill(panel, el("h2", {}, "Act in the colony"), kind, forms);
  onchange();
}
