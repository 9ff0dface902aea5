// What became of each look at the market and of each intent, in plain words.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { paged, panel, table } from "../base/parts.js";
import { state } from "../engine/state.js";

const SKIPPED = "skipped: "; // begins a strategy's own reason for passing an outcome over
const STAGES = { evaluations: "Looked at a price move", intents: "Asked for an order", admitted: "Order placed" };
const REFUSALS = {
  market_closed: "the market had closed",
  not_accepting_orders: "the market took no orders",
  strategy_failed: "the strategy had raised an error",
  exit_only: "only selling was allowed there",
  leaving: "the position was being left",
  untrusted_book: "the book could not be trusted",
  bad_price: "its price was not valid",
  bad_expiry: "its expiry was not valid",
  too_small: "too small for the venue",
  stop_armed: "a stop was armed on those shares",
  cannot_convert: "those outcomes cannot be converted",
  superseded: "a later intent took its place",
  duplicate: "a like order was still open",
  other_leg: "another order of its batch was refused",
  waited_too_long: "its turn did not come",
  withdrawn: "cancelled before it left",
  halted: "a halt was set",
  paused: "the strategy was paused",
  loss_pause: "a loss limit was passed",
  operator_exit: "you had exited that outcome",
  stopping: "the engine was stopping",
  venue_restricted: "the venue had restricted trading",
  account_unknown: "our orders had to be read first",
  checking_holdings: "the wallet's shares were being checked",
  not_approved: "the wallet lacked an approval",
  warming_up: "the engine was warming up",
  shard_down: "a shard was down",
  store_backlog: "the disk was behind",
  backing_off: "waiting after a rejection",
  other_owner: "another strategy was in the outcome",
  not_enough_shares: "too few shares were free",
  not_enough_cash: "too little cash was free",
  max_order: "over max_order",
  max_market: "over max_market",
  max_total: "over max_total",
  budget: "over the strategy's budget",
  position_limit: "the position limit was reached",
  cannot_sign: "it could not be signed",
};

function words(line) {
  if (line.startsWith(SKIPPED)) return `Passed over: ${line.slice(SKIPPED.length)}`;
  if (line === "ended_unfilled") return "Ended with no fill";
  return STAGES[line] ?? `Refused: ${REFUSALS[line] ?? line}`;
}

/** The funnel of these strategies together. By default it is that of all. */
export function funnel(strategies = state.health.strategies) {
  const [recent, inAll] = ["last_minute", "funnel"].map((part) => total(strategies.map((each) => each[part])));
  const count = (counts, line) => counts.get(line) ?? 0;
  const rest = [...inAll.keys()].filter((line) => !Object.hasOwn(STAGES, line));
  rest.sort((a, b) => count(recent, b) - count(recent, a) || count(inAll, b) - count(inAll, a));
  const [reasons, more] = paged("funnel", rest, 6);
  const row = (line) =>
    h(
      "tr",
      { key: line, class: Object.hasOwn(STAGES, line) && "stage" },
      h("td", { title: line }, words(line)),
      [recent, inAll].map((counts) => h("td", format.count(count(counts, line)))),
    );
  return panel(
    { id: "funnel", title: "Funnel" },
    table("compact", ["", "Last minute", "This run"], [...Object.keys(STAGES), ...reasons].map(row)),
    more,
  );
}

function total(parts) {
  const sums = new Map();
  for (const [line, count] of parts.flatMap(Object.entries)) sums.set(line, (sums.get(line) ?? 0) + count);
  return sums;
}
