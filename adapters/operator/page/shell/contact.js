// Says that the engine is no longer heard, and since when.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { state } from "../engine/state.js";

export function lost() {
  const { heardAt, health } = state;
  const fate =
    health.phase === "running" ? "It may have stopped, or may still be trading." : "It was not trading then.";
  return h(
    "p.lost",
    { role: "alert" },
    h("b", `Lost the engine at ${format.clock(heardAt)}. `),
    `${fate} All that you see is from that time. Trying again every second.`,
  );
}
