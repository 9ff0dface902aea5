// Setting and lifting halts.

import { confirmed } from "./send.js";

const LIFTING = {
  Drain: "Strategies may buy again, also what you have exited, unless another halt is set.",
  LifecycleHalt: "Orders leave again, stops and exits included. Another halt may still block buys.",
  PnlKillSwitch:
    "Strategies may buy again. Losses count afresh from now, so the whole of max_loss can be lost once more.",
  ExchangeAccess: "The engine lifts this by itself once access is back. Lifted early, it may be turned away again.",
};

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

export const resume = (kind) =>
  confirmed({ act: "resume", halt: kind }, `Lift ${kind}?`, [LIFTING[kind]], { label: "Resume" });

export const liftEntryBans = () =>
  confirmed(
    { act: "resume", halt: "Drain" },
    "Allow buying again?",
    ["Strategies may buy every outcome that you have exited."],
    { label: "Resume" },
  );
