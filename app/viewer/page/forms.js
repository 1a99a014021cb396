// What the forms share.

import { fill } from "./dom.js";

/** Run `work` on submission, one at a time, and show what it says or throws in the form's output. */
export function onSubmit(form, work) {
  const [button, output] = [form.querySelector("button"), form.querySelector("output")];
  const say = (text, bad = false) => (fill(output, text).className = bad ? "bad" : "quiet");
  form.onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    try {
      say(await work(say));
    } catch (error) {
      say(error.message, true);
    } finally {
      button.disabled = false;
    }
  };
}

/** As with --set, a bare word is a string. */
export function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
