// Questions and results.

import { redraw } from "../engine/state.js";
import { h, patch } from "./dom.js";
import { button } from "./parts.js";

const ENABLE_AFTER_MS = 500; // until then the answers are disabled, so that a double tap chooses none
const RESULT_SHOWN_MS = 10000;
const dialog = document.getElementById("dialog");
const toast = document.getElementById("toast");
let asked = null; // the open question

dialog.onclose = () => dialog.open || answerWith(null);
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());

/** The value itself, or what it returns if it is a function. */
export const current = (value) => (typeof value === "function" ? value() : value);

/**
 * Resolves to the value of the answer that was chosen, or to null. The cancel button has the focus.
 * An answer is `{ label, value, grave, disabled }`. The title, the body and the list of answers may each be a function,
 * which is called at every redraw, so that the dialog stays up to date.
 */
export function ask(title, body, answers, cancel = "Cancel") {
  answerWith(null);
  return new Promise((resolve) => {
    const question = (asked = { title, body, answers, cancel, resolve, enabled: false });
    setTimeout(() => ((question.enabled = true), redraw()), ENABLE_AFTER_MS);
    drawDialog();
    if (!dialog.open) dialog.showModal();
  });
}

export const closeDialog = () => dialog.close();

function answerWith(value) {
  asked?.resolve(value);
  asked = null;
  patch(dialog);
}

export function drawDialog() {
  if (!asked) return;
  const { title, body, answers, cancel, enabled } = asked;
  const answer = ({ label, value = true, grave, disabled }) =>
    button(label, () => (answerWith(value), dialog.close()), {
      class: grave ? "solid grave" : "solid",
      disabled: !enabled || Boolean(disabled),
    });
  const footer = h("footer", button(cancel, closeDialog, { autofocus: "" }), current(answers).map(answer));
  patch(dialog, h("div", h("h2", { id: "dialog-title" }, current(title)), h("div.body", current(body)), footer));
}

function note(text, className) {
  const node = Object.assign(document.createElement("p"), { textContent: text, className });
  toast.querySelector(".told")?.remove();
  toast.append(node);
  return node;
}

export function tell(text) {
  const node = note(text, "told");
  node.onclick = () => node.remove();
  setTimeout(node.onclick, RESULT_SHOWN_MS);
}

/** Shows a note for as long as a promise is unsettled. Returns what it settles to. */
export function pending(text, promise) {
  const node = note(text, "pending");
  return promise.finally(() => node.remove());
}
