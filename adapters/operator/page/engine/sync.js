// Keeps the page's copy up to date, through restarts and lost connections.

import { Refusal, SILENCE_MS, get, stream } from "./api.js";
import { redraw, reset, state, take } from "./state.js";

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** Marks the link as lost after a silence of any cause, such as a phone that slept, so that old figures show as old. */
function noticeSilence() {
  if (state.link !== "live" || Date.now() - state.heardAt * 1000 < SILENCE_MS) return;
  state.link = "lost";
  redraw();
}

export async function follow() {
  setInterval(noticeSilence, 500);
  for (; state.link !== "locked"; await pause(1)) {
    try {
      if (!state.cursor) reset(await get("seed"));
      await catchUp();
    } catch (error) {
      state.link = error instanceof Refusal && error.status === 401 ? "locked" : "lost";
      redraw();
    }
  }
}

async function catchUp() {
  for await (const events of stream(state.cursor)) {
    if (events.some(({ kind }) => kind === "reseed")) return void (state.cursor = null);
    const run = state.health?.started_at;
    events.forEach(take);
    redraw();
    if (run && run !== state.health.started_at) return void (state.cursor = null); // its settings may be new
  }
  throw new Error("the stream ended");
}
