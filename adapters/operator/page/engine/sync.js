// Keeps the page's copy up to date, through restarts and lost connections.

import { Refusal, SILENCE_MS, get, stream } from "./api.js";
import { deviceId } from "./device.js";
import { redraw, reset, state, take } from "./state.js";
import { rememberToken } from "./token.js";

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

/** Marks the link as lost after a silence of any cause, such as a phone that slept, so that old figures show as old. */
function noticeSilence() {
  if (state.link !== "live" || Date.now() - state.heardAt * 1000 < SILENCE_MS) return;
  state.link = "lost";
  redraw();
}

export async function follow() {
  setInterval(noticeSilence, 500);
  for (; ; await pause(1)) {
    if (state.link === "locked") continue;
    try {
      if (!state.cursor) {
        reset(await get("seed"));
        rememberToken();
      }
      await catchUp();
    } catch (error) {
      state.link = error instanceof Refusal && error.status === 401 ? "locked" : "lost";
      if (state.link === "locked") state.cursor = null;
      redraw();
    }
  }
}

/** Takes in events until it is time to ask anew. */
async function catchUp() {
  const device = deviceId();
  let first = true;
  for await (const events of stream(state.cursor)) {
    if (events.some(({ kind }) => kind === "reseed")) return void (state.cursor = null);
    const run = state.health?.started_at;
    if (first && events.some(({ kind }) => kind === "prices")) {
      state.prices.clear(); // a stream begins with all of them
      first = false;
    }
    events.forEach(take);
    noteStop();
    redraw();
    if (run && run !== state.health.started_at) return void (state.cursor = null); // its settings may be new
    if (events.at(-1)?.kind === "later") return;
    if (device !== deviceId()) return; // tabs that first opened at the same moment have each made an id
  }
  throw new Error("the stream ended");
}

/** Only the tab with the open stream hears the engine's last pulse, so it leaves word for the others. */
function noteStop() {
  const { phase, started_at, at } = state.health ?? {};
  if (phase === "stopped") localStorage.setItem("stopped", JSON.stringify({ started_at, at }));
}

/** When the run that this tab shows came to a clean stop, if it has. */
export function stoppedAt() {
  const stop = JSON.parse(localStorage.getItem("stopped"));
  return stop?.started_at === state.health.started_at ? stop.at : null;
}
