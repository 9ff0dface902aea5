// Sends an act that must not happen twice. It carries an id, so the engine knows a repeat, and asking again is safe.

import { ask } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { Refusal } from "../engine/api.js";
import { answered, failed, submit } from "./send.js";

const UNSURE = "It may or may not have been done. Asking again says how it went, and does it only if it was not done.";

const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(16);

export async function sendOnce(what, id = newId()) {
  try {
    answered(await submit({ ...what, id }));
  } catch (error) {
    if (error instanceof Refusal && error.status < 500) failed(error);
    else if (await ask("No answer", h("p", UNSURE), [{ label: "Ask again" }], "Close")) await sendOnce(what, id);
  }
}
