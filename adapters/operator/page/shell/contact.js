// Says that the engine is no longer heard, and since when.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { state } from "../engine/state.js";
import { stoppedAt } from "../engine/sync.js";

export function lost() {
  return stoppedAt() ? stopped() : silent();
}

function stopped() {
  return h(
    "p.lost.stopped",
    { role: "alert" },
    h("b", `The engine stopped at ${format.clock(stoppedAt())}. `),
    "It trades no more, and no stop guards a position. This page goes on when it starts again.",
  );
}

function silent() {
  const { heardAt, health } = state;
  const fate = health.phase === "draining" ? "It was shutting down." : "It may have stopped, or may still be trading.";
  return h(
    "p.lost",
    { role: "alert" },
    h("b", `Lost the engine at ${format.clock(heardAt)}. `),
    `${fate} All that you see is from that time. Trying again every second.`,
  );
}
