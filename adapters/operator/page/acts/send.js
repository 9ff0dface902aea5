// What all acts share: asking first, sending, and telling the result.

import { ask, current, pending, tell } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { Refusal, act } from "../engine/api.js";
import { isOpen, state } from "../engine/state.js";

const MODES = {
  live: "This engine trades live.",
  paper: "This engine trades on paper.",
  demo: "This is the demo. No real money moves.",
  rehearsal: "This engine trades on the simulator. No real money moves.",
};

/** As with `ask`, each argument may be a function, which keeps it up to date. */
export function question(title, texts, answers, cancel) {
  const mode = h("p.quiet", MODES[state.seed.badge ?? state.seed.mode]);
  const paragraph = (text) => h("div", text);
  return ask(title, () => [current(texts).filter(Boolean).map(paragraph), mode], answers, cancel);
}

export async function confirmed(what, title, texts, answer) {
  if (await question(title, texts, () => [current(answer)])) await send(current(what));
}

/** Sends an act, and shows that it is under way until the engine has answered. */
export const submit = (what) => pending("Asking the engine…", act(what));

export const send = (what) => submit(what).then(answered, failed);

export function answered({ done, result, orders = [] }) {
  const lines = result.split("\n").map((line) => h("p", line));
  tell(result);
  if (!done) ask(orders.some(isOpen) ? "Not confirmed yet" : "Nothing changed", lines, [], "Close");
}

export function failed(error) {
  const refused = error instanceof Refusal && error.status < 500;
  const unsure = "It may or may not have been done. Check with “pm-engine status” on the engine's machine.";
  tell(refused ? "The engine refused." : "No answer from the engine.");
  ask(
    refused ? "The engine refused" : "No answer",
    h("p", refused ? format.sentence(error.message) : unsure),
    [],
    "Close",
  );
}
