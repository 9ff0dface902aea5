// What is shown until the engine has answered, and has taken the token.

import { h } from "../base/dom.js";
import { redraw, state } from "../engine/state.js";
import { currentToken, signIn } from "../engine/token.js";

const REFUSED = "The engine refused this link. It may be cut off, or its token may have been changed.";

export function signInForm() {
  function onsubmit(event) {
    event.preventDefault();
    signIn(event.target.elements[0].value);
    state.link = "connecting";
    redraw();
  }
  const texts = {
    connecting: h("p", "Connecting…"),
    lost: h("p", { role: "alert" }, "The engine does not answer. Trying again every second."),
    locked: [
      currentToken() !== null && h("p.loss", { role: "alert" }, REFUSED),
      h("p", "Run ", h("code", "pm-engine dashboard"), " where the engine runs. Open the link, or paste it here."),
      h("input", { type: "password", "aria-label": "Link or token", autocomplete: "off", required: "" }),
      h("button.solid", "Open"),
    ],
  };
  return h("form.sign-in", { onsubmit }, h("h1", "pm-engine"), texts[state.link]);
}
