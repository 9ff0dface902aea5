// What the engine is doing, in a word or two.

import { halted, restricted, state } from "../engine/state.js";

const PHASES = { starting: "Starting", bootstrapping: "Catching up", draining: "Shutting down", stopped: "Stopped" };

export function doing() {
  const { phase, warm, loss_pause } = state.health;
  if (state.link !== "live") return ["No contact", "grave"];
  if (phase !== "running") return [PHASES[phase], "warn"];
  if (halted("LifecycleHalt")) return ["Halted", "grave"];
  if (halted("PnlKillSwitch") || halted("ExchangeAccess")) return ["Not buying", "grave"];
  if (restricted()) return ["Venue restricted", "warn"];
  if (halted("Drain")) return ["Drained", "warn"];
  if (loss_pause) return ["Buying paused", "warn"];
  return warm ? ["Trading", "good"] : ["Warming up", "warn"];
}
