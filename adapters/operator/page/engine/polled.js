// What the stream does not carry is fetched again and again, but only while something on the page shows it.

import { redraw, state } from "./state.js";

const requests = new Set(); // those that the latest drawing used

/**
 * Returns a function for a view to call while it draws. Its arguments go to `ask`, which fetches the answer.
 * It returns `{ answer, error, latest }`: the answer for these arguments once it has come, the error of the last try, and
 * the latest answer for any arguments. The answer is renewed after so many `seconds`, counted in the engine's pulses.
 */
export function polled(seconds, ask) {
  const own = new Map();
  let latest;

  async function renew(request, question) {
    Object.assign(request, { busy: true, due: state.pulses + seconds });
    try {
      latest = await ask(...question);
      Object.assign(request, { answer: latest, error: undefined });
    } catch (error) {
      Object.assign(request, { error, due: state.pulses + 1 });
    }
    request.busy = false;
    redraw();
  }

  return (...question) => {
    const key = JSON.stringify(question);
    const request = own.get(key) ?? { due: 0, forget: () => own.delete(key) };
    own.set(key, request);
    requests.add(Object.assign(request, { used: true }));
    if (state.link === "live" && !request.busy && state.pulses >= request.due) renew(request, question);
    return { answer: request.answer, error: request.error, latest };
  };
}

/** Called after each drawing. An answer that it did not use is forgotten, so that none is shown later as if new. */
export function forgetUnused() {
  for (const request of requests) {
    if (!request.used) {
      request.forget();
      requests.delete(request);
    }
    request.used = false;
  }
}
