// Puts the top bar, the cards and the chosen view together, and draws them whenever something changes.

import { closeDialog, drawDialog } from "./base/dialogs.js";
import { h, patch } from "./base/dom.js";
import * as format from "./base/format.js";
import { empty } from "./base/parts.js";
import { address, phone, route } from "./base/route.js";
import { isLink } from "./engine/connect.js";
import { forgetUnused } from "./engine/polled.js";
import { changes, state } from "./engine/state.js";
import { attention, concerns } from "./shell/attention.js";
import { footer } from "./shell/footer.js";
import { header } from "./shell/header.js";
import { signInForm } from "./shell/sign-in.js";
import { doing } from "./shell/verdict.js";
import { VIEWS } from "./views/index.js";

const app = document.getElementById("app");
const ready = () => state.health && state.link !== "locked";
let frame = null;

function dashboard() {
  const list = concerns();
  const { name, subject } = route();
  const shown = Object.hasOwn(VIEWS, name) ? VIEWS[name].draw(subject) : empty("There is no such view.");
  return [
    header(list),
    h(
      "main",
      { class: state.link === "lost" && "stale" },
      (!phone.matches || name === "overview") && attention(list), // on a phone they would push a view off the screen
      h("div.view", { key: address(name, subject) }, shown),
      footer(),
    ),
  ];
}

/** A hidden tab draws no frames, but its title still tells how things stand. */
function title() {
  if (!ready()) return "pm-engine";
  const [waiting, { realized, unrealized }] = [concerns().length, state.health];
  const { mode, badge = mode } = state.seed;
  const summary = state.link === "live" ? `${doing()[0]} ${format.profit(realized + unrealized)}` : doing()[0];
  return `${waiting ? `(${waiting}) ` : ""}${summary} · ${badge} · pm-engine`;
}

function draw() {
  frame ??= requestAnimationFrame(() => {
    frame = null;
    try {
      patch(app, ready() ? dashboard() : signInForm());
      drawDialog();
    } catch (error) {
      patch(app, h("p.lost", { role: "alert" }, "This page has failed. Reload it, or use pm-engine status."));
      throw error; // rather than leave old figures standing
    }
    forgetUnused();
  });
  document.title = title();
}

function navigated() {
  if (isLink()) return location.reload();
  closeDialog();
  scrollTo(0, 0);
  draw();
}

addEventListener("hashchange", navigated);
phone.addEventListener("change", draw);
changes.addEventListener("state", draw);
draw();
