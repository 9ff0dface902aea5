// This device's name and token.

import { ask } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { button } from "../base/parts.js";
import { LONGEST_NAME, deviceName, nameDevice } from "../engine/device.js";
import { redraw } from "../engine/state.js";
import { signOut } from "../engine/token.js";

export const footer = () =>
  h(
    "footer",
    h("span", `This device is “${deviceName()}”`),
    button("Rename", rename),
    button("Forget the token on this device", signOut),
  );

async function rename() {
  let name = deviceName();
  const oninput = ({ target }) => (name = target.value);
  const body = [
    h("p", "What you do on this device is stored under its name."),
    h("input", { "aria-label": "Name", value: name, maxlength: LONGEST_NAME, oninput }),
  ];
  if (await ask("Name this device", body, [{ label: "Save" }])) nameDevice(name);
  redraw();
}
