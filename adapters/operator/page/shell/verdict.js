// What the engine is doing, in a word or two.

import { state } from "../engine/state.js";
import { stoppedAt } from "../engine/sync.js";

/** The colour of each of the engine's severities. */
export const LEVELS = { critical: "grave", error: "grave", warning: "warn" };

export function doing() {
  if (stoppedAt()) return ["Stopped", "warn"];
  const { text, severity } = state.health.activity;
  return state.link === "live" ? [text, LEVELS[severity] ?? "good"] : ["No contact", "grave"];
}
