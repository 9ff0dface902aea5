// Pausing and resuming one strategy.

import * as format from "../base/format.js";
import { button } from "../base/parts.js";
import { all, state } from "../engine/state.js";
import { confirmed } from "./send.js";

const RESUMING = {
  failed: "It may buy again in the events where it failed. Its code has not changed, so it may fail again.",
  held_back: "Its hooks run again as they are, and may hang or end the process again.",
};

/** The buttons that apply to a strategy as it stands. One that has failed can be both resumed and paused. */
export function pauseButtons({ name, paused, diagnosis: { standing } }) {
  return [
    (paused || standing in RESUMING) && button("Resume", () => resumeStrategy(name), { key: "resume" }),
    runs(standing) && !paused && button("Pause", () => pause(name), { key: "pause" }),
  ];
}

function pause(name) {
  const buys = () => all("order").filter(({ strategy, side }) => strategy === name && side === "BUY").length;
  const texts = () => [
    "It places no buys or splits until you resume it, even after a restart. Its sells and stops go on.",
    buys() > 0 && `This cancels its ${format.counted(buys(), "open buy")}.`,
  ];
  return confirmed({ act: "pause", strategy: name }, `Pause ${name}?`, texts, { label: "Pause" });
}

export function resumeStrategy(name) {
  function texts() {
    const { paused, errors, diagnosis } = state.health.strategies.find((each) => each.name === name) ?? {};
    const halts = all("halt").map((halt) => halt.kind);
    return [
      paused && "It may buy again, at once.",
      paused && errors > 0 && "That includes the events where it has raised an error.",
      RESUMING[diagnosis?.standing],
      halts.length > 0 && `It buys nothing until these halts are lifted: ${halts.join(", ")}.`,
    ];
  }
  return confirmed({ act: "resume", strategy: name }, `Resume ${name}?`, texts, { label: "Resume" });
}

/** Whether a standing is that of a strategy of this run, and not of the operator or of one that was removed. */
export const runs = (standing) => standing !== "by_hand" && standing !== "removed";
