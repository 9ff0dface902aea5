// Talks to the engine. The token goes in a header, which `EventSource` cannot send, so the stream is read by hand.

import { deviceId, who } from "./device.js";
import { currentToken } from "./token.js";

export const SILENCE_MS = 6000; // the engine sends an event every second
const REQUEST_TIMEOUT_MS = 45000; // to resolve an order, it first asks the venue

export class Refusal extends Error {
  constructor(status, body) {
    super(body.error ?? `HTTP ${status}`);
    Object.assign(this, { status, body });
  }
}

async function request(path, { headers, ...options }) {
  const reply = await fetch(`api/local/${path}`, {
    cache: "no-store", // or the browser makes a request wait for an earlier one of the same URL
    headers: { Authorization: `Bearer ${currentToken()}`, ...headers },
    ...options,
  });
  if (!reply.ok) throw new Refusal(reply.status, await reply.json().catch(() => ({})));
  return reply;
}

// A browser opens only six connections to a server, and reads that wait for a slow venue could hold them all. So a post
// interrupts the reads of every tab, which then queue up again behind it.
const posts = new BroadcastChannel("posts");
let interruption = new AbortController();
posts.onmessage = interruptReads;

function interruptReads() {
  interruption.abort();
  interruption = new AbortController();
}

export async function get(path, query = []) {
  for (;;) {
    const interrupted = interruption.signal;
    try {
      const signal = AbortSignal.any([interrupted, AbortSignal.timeout(REQUEST_TIMEOUT_MS)]);
      return await (await request(`${path}?${new URLSearchParams(query)}`, { signal, priority: "low" })).json();
    } catch (error) {
      if (!interrupted.aborted) throw error;
    }
  }
}

export async function post(path, what) {
  const body = JSON.stringify({ who: who(), ...what });
  const reply = request(path, { method: "POST", body, priority: "high", signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
  interruptReads();
  posts.postMessage(null);
  return (await reply).json();
}

export const act = (what) => post("acts", what);

/**
 * Yields the events after a cursor, as many as have come at a time. Throws when the engine falls silent.
 * To spare connections, the engine keeps one stream open for each device. It answers the device's other tabs once, with
 * `later` as the last event.
 */
export async function* stream(cursor) {
  const connection = new AbortController();
  const watch = () => setTimeout(() => connection.abort(), SILENCE_MS);
  let timer = watch();
  try {
    const options = { headers: { "Last-Event-ID": cursor }, signal: connection.signal };
    const reply = await request(`stream?device=${deviceId()}`, options);
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let rest = "", chunk; !(chunk = await reader.read()).done;) {
      clearTimeout(timer);
      timer = watch();
      const blocks = (rest + chunk.value).split("\n\n");
      rest = blocks.pop();
      yield blocks.map(parse);
    }
  } finally {
    clearTimeout(timer);
    connection.abort();
  }
}

function parse(block) {
  const fields = Object.fromEntries(block.split("\n").map((line) => line.match(/^(\w+): (.*)$/s).slice(1)));
  return { cursor: fields.id, kind: fields.event, record: JSON.parse(fields.data) };
}
