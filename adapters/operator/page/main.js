// Puts the panels together, and draws them whenever something changes.

import { attention, concerns } from "./attention.js";
import { cash } from "./cash.js";
import { h, patch } from "./dom.js";
import { signIn, signOut } from "./engine.js";
import * as format from "./format.js";
import { doing, header, tabs } from "./header.js";
import { funnel, healthPanel, log } from "./health.js";
import { markets } from "./ladders.js";
import { limits } from "./limits.js";
import { operations } from "./operations.js";
import { fills, orders } from "./orders.js";
import { button } from "./parts.js";
import { positions } from "./positions.js";
import { profit } from "./profit.js";
import { changes, state } from "./state.js";
import { follow, refresh } from "./sync.js";

const app = document.getElementById("app");
const ready = () => state.health && state.link !== "locked";
let frame = null;

function dashboard() {
  const list = concerns();
  return [
    header(list),
    h(
      "main",
      { class: state.link === "lost" && "stale" },
      attention(list),
      h("div.row", profit(), limits()),
      h(
        "div.row",
        h("div.column", positions(), orders()),
        h("div.column", cash(), fills(), operations(), healthPanel(), funnel()),
      ),
      markets(),
      log(),
      h(
        "footer",
        button("Forget the token on this device", () => (signOut(), location.reload())),
      ),
    ),
    tabs(list),
  ];
}

function signInForm() {
  function onsubmit(event) {
    event.preventDefault();
    signIn(event.target.elements[0].value);
    location.reload();
  }
  const texts = {
    connecting: h("p", "Connecting…"),
    lost: h("p", { role: "alert" }, "The engine does not answer. Trying again every second."),
    locked: [
      h("p", "Run ", h("code", "pm-engine dashboard"), " where the engine runs. Open the link, or paste it here."),
      h("input", { type: "password", "aria-label": "Link or token", autocomplete: "off", required: "" }),
      h("button.solid", "Open"),
    ],
  };
  return h("form.sign-in", { onsubmit }, h("h1", "pm-engine"), texts[state.link]);
}

/** A hidden tab draws no frames, but its title still tells how things stand. */
function title() {
  if (!ready()) return "pm-engine";
  const [waiting, { realized, unrealized }] = [concerns().length, state.health];
  const summary = state.link === "live" ? `${doing()[0]} ${format.profit(realized + unrealized)}` : doing()[0];
  return `${waiting ? `(${waiting}) ` : ""}${summary} · ${state.seed.mode} · pm-engine`;
}

function draw() {
  frame ??= requestAnimationFrame(() => {
    frame = null;
    try {
      patch(app, ready() ? dashboard() : signInForm());
    } catch (error) {
      patch(app, h("p.lost", { role: "alert" }, "This page has failed. Reload it, or use pm-engine status."));
      throw error; // rather than leave old figures standing
    }
    refresh();
  });
  document.title = title();
}

/** The token leaves the address bar at once, so that it is in no screenshot and no shared link. */
function takeLink() {
  if (!location.hash.startsWith("#token=")) return false;
  signIn(location.hash);
  history.replaceState(null, "", location.pathname);
  return true;
}

addEventListener("hashchange", () => takeLink() && location.reload());
changes.addEventListener("state", draw);
takeLink();
draw();
follow();
