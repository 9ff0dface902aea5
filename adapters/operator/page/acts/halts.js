// Setting and lifting halts.

import { state } from "../engine/state.js";
import { confirmed } from "./send.js";

export const drain = () =>
  confirmed(
    { act: "halt", halt: "Drain" },
    "Stop buying?",
    ["Resting buys are cancelled and no new ones are placed. Exits and stops go on. Nothing is sold because of this."],
    { label: "Drain" },
  );

export const halt = () =>
  confirmed(
    { act: "halt", halt: "LifecycleHalt" },
    "Stop every new order?",
    ["Stops and exits are blocked too, so positions are left unguarded. Resting buys are cancelled."],
    { label: "Halt", grave: true },
  );

/** The engine says what it would do now, which may change while the question is open. */
function lift(kind, title) {
  const effects = () => state.health.resume_effects[kind] ?? [];
  const texts = () => (effects().length ? effects() : ["Nothing is left to lift."]);
  return confirmed({ act: "resume", halt: kind }, title, texts, () => ({ label: "Resume", disabled: !effects().length }));
}

export const resume = (kind) => lift(kind, `Lift ${kind}?`);
export const liftEntryBans = () => lift("Drain", "Allow buying again?");
