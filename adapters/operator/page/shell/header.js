// What is always in sight: the mode, what the engine is doing, and the ways to stop it.

import { exitAll } from "../acts/exit.js";
import { drain, halt, resume } from "../acts/halts.js";
import { h } from "../base/dom.js";
import { button, chip } from "../base/parts.js";
import { go } from "../base/route.js";
import { halted, state } from "../engine/state.js";
import { lost } from "./contact.js";
import { menu } from "./menu.js";
import { doing } from "./verdict.js";

export function header(concerns) {
  const [text, level] = doing();
  const { mode, venue, badge = mode } = state.seed;
  const verdict = concerns.length ? `${concerns.length} to look at` : "Nothing needs you";
  const toggle = (kind, label, set, other) =>
    halted(kind) ? button(other, () => resume(kind)) : button(label, set);
  return h(
    "header.top",
    h(
      "div.bar",
      h("span.brand", "pm-engine"),
      chip(badge, `mode ${badge}`, `Venue: ${venue}`),
      h("h1", { class: level }, text),
      state.link === "live" &&
        button(verdict, () => go("overview"), { class: `verdict ${concerns[0]?.level ?? ""}` }),
      menu(concerns),
      h(
        "div.tools",
        toggle("Drain", "Drain", drain, "Resume"),
        toggle("LifecycleHalt", "Halt", halt, "Lift halt"),
        button("Exit all", exitAll, { class: "grave" }),
      ),
    ),
    state.link === "lost" && lost(),
  );
}
