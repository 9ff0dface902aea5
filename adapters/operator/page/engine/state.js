// The page's copy of the engine's records, and what the reader has chosen to see.

import { MICRO } from "../base/format.js";

const LATEST = 100; // of each kind of finished record
const OPEN = new Set(["NEW", "PLACED", "PARTIAL", "AMBIGUOUS_SUBMIT", "AMBIGUOUS_CANCEL"]);
const TRAIL_POINTS = 120;
const LEAST_SALE_MICROS = 10000;

export const isOpen = (order) => OPEN.has(order.state);
export const isUnknown = (order) => order.state.startsWith("AMBIGUOUS");

// For each kind of record: its key, and whether it still stands. Those with no such test are kept for a while.
const KINDS = {
  halt: [(halt) => halt.kind, (halt) => halt.active !== false],
  position: [(position) => position.id, (position) => !position.closed_at],
  stoprule: [(stop) => stop.token_id, (stop) => stop.active !== false],
  entryban: [(ban) => ban.token_id, (ban) => ban.active !== false],
  redemption: [(job) => job.market_id, (job) => !job.done],
  order: [(order) => order.id, isOpen],
  finished: [(order) => order.id],
  fill: [(fill) => `${fill.order_id} ${fill.trade_id}`],
  disposal: [(gone) => `${gone.position_id} ${gone.at}`],
  operation: [(operation) => operation.signal_id, ({ state }) => state === "QUEUED" || state === "SIGNED"],
  ended: [(operation) => operation.signal_id],
  cash: [(entry) => entry.id],
  alert: [(alert) => `${alert.code} ${alert.subject} ${alert.at}`],
  act: [(act) => `${act.what} ${act.at}`],
};

export const state = {
  link: "connecting", // or live, lost or locked
  heardAt: null, // by this device's clock
  seed: null,
  cursor: null,
  health: null,
  pulses: 0, // how many health snapshots have come
  records: {},
  prices: new Map(),
  trail: [], // the latest profits, which the stored curves may not have yet
};

export const view = {
  range: 0,
  pointer: null,
  sort: "largest",
  orders: "open",
  search: {},
  limits: {},
  seen: JSON.parse(localStorage.getItem("seen")) ?? {}, // until when the alerts of each code are dismissed
};

export const changes = new EventTarget();
export const redraw = () => changes.dispatchEvent(new Event("state"));

export function choose(choices) {
  Object.assign(view, choices);
  redraw();
}

export function reset({ records, cursor, ...seed }) {
  Object.assign(state, { seed, cursor });
  state.records = Object.fromEntries(Object.keys(KINDS).map((kind) => [kind, new Map()]));
  for (const kind in records) for (const record of records[kind]) keep(kind, record);
}

export function take({ cursor, kind, record }) {
  state.cursor = cursor ?? state.cursor;
  if (kind === "pulse") takeHealth(record);
  else if (kind === "prices") reprice(record);
  else if (kind === "position") keep(kind, withLatestBuy(record));
  else if (kind in KINDS) keep(kind, record);
}

/** Only the seed says when a position last grew, so from then on that is followed here. */
function withLatestBuy(position) {
  const before = state.records.position.get(position.id);
  return { ...position, bought_at: before?.shares >= position.shares ? before.bought_at : position.changed_at };
}

function takeHealth(health) {
  // The engine marks on its own tick. Summed here, the total agrees with the rows even while prices jump.
  const held = all("position").map(valued);
  const gainOf = (positions) => positions.reduce((sum, position) => sum + position.gain, 0);
  health.unrealized = gainOf(held);
  for (const status of health.strategies) status.unrealized = gainOf(held.filter((each) => each.strategy === status.name));
  Object.assign(state, { health, link: "live", heardAt: Date.now() / 1000, pulses: state.pulses + 1 });
  const byStrategy = new Map(health.strategies.map((status) => [status.name, status.realized + status.unrealized]));
  const profits = { at: health.at, total: health.realized + health.unrealized, byStrategy };
  state.trail = [...state.trail.slice(-TRAIL_POINTS), profits];
}

function reprice(prices) {
  for (const [token, price] of Object.entries(prices)) {
    if (price) state.prices.set(token, price);
    else state.prices.delete(token);
  }
}

function keep(kind, record) {
  const [keyOf, stands] = KINDS[kind];
  const kept = state.records[kind];
  if (!stands || stands(record)) {
    kept.set(keyOf(record), record);
    if (!stands && kept.size > LATEST) kept.delete(kept.keys().next().value);
    return;
  }
  kept.delete(keyOf(record));
  if (kind === "order") keep("finished", record);
  if (kind === "operation" && record.state !== "REFUSED") keep("ended", record);
}

export const all = (kind) => [...state.records[kind].values()];

/** The records of a kind with some that were fetched. The stream's version of a record is the newer. */
export function together(kind, fetched) {
  const [keyOf] = KINDS[kind];
  return [...fetched.filter((record) => !state.records[kind].has(keyOf(record))), ...all(kind)];
}

export const halted = (kind) => state.records.halt.has(kind);

/** The engine's time, which goes on while it is silent. */
export const now = () => state.health.at + Date.now() / 1000 - state.heardAt;

/** A result can be proposed or disputed while the market goes on. Only a closed one has lost its book. */
export const stillTrades = (market, bid, ask) =>
  market === "open" || market === "paused" || (market !== "resolved" && (bid ?? ask) != null);

/** The position with its quotes and its profit at the bid. With no book, the engine's last mark stands. */
function valued(position) {
  const [bid, ask, mark = position.mark, market] = state.prices.get(position.token_id) ?? [];
  const trading = !market || stillTrades(market, bid, ask);
  const each = trading && (bid ?? ask) != null ? (bid ?? 0) * MICRO : mark;
  const stop = state.records.stoprule.get(position.token_id);
  const gain = (position.shares * each) / MICRO - position.cost;
  return { ...position, bid, ask, each, market, trading, stop, gain };
}

/** The valued positions, without the remainders that are too small to sell. */
export const holdings = () => all("position").flatMap((held) => (held.shares >= LEAST_SALE_MICROS ? valued(held) : []));
