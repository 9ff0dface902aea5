// One outcome's book, with our own orders at their levels.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { button, empty, meter, panel, table } from "../base/parts.js";
import { isUnknown } from "../engine/state.js";
import { explain } from "./explain.js";

const BEST_LEVELS = 6; // on each side. Any deeper one with an order of ours is shown too

/** An order or fill as this outcome's book has it: to buy one outcome at a price is to sell the other at the rest of $1. */
export function seenFrom(outcome, { token_id, side, price }) {
  const same = token_id === outcome.token_id;
  return { buys: (side === "BUY") === same, price: (same ? price : format.MICRO - price) / format.MICRO };
}

export function book(market, side, orders) {
  const outcome = market.outcomes[side];
  const title = { id: "book", title: "Book", note: `of ${outcome.name}` };
  if (!outcome.book) return panel(title, empty(whyNoBook(market)));
  const placed = orders.map((order) => ({ order, ...seenFrom(outcome, order) }));
  const [bids, asks] = [levels(outcome.book.bids, placed, true), levels(outcome.book.asks, placed, false)];
  const largest = Math.max(1, ...[...bids, ...asks].map(({ size }) => size ?? 0));
  const rows = (shown, kind) => shown.map((level) => row(level, kind, largest));
  const [[bid] = [], [ask] = []] = [outcome.book.bids[0], outcome.book.asks[0]];
  const gap =
    bid && ask
      ? `Spread ${format.quote(ask - bid)}`
      : `No ${[!bid && "bids", !ask && "asks"].filter(Boolean).join(" or ")}`;
  const middle = h("tr.spread", h("td", { colspan: 3 }, gap));
  return panel(
    title,
    table("compact", ["Price", "Shares", "Ours"], [rows(asks.toReversed(), "ask"), middle, rows(bids, "bid")]),
  );
}

function whyNoBook({ closed, followers }) {
  if (closed) return "The market has closed.";
  return followers.length
    ? "The engine has no book that it trusts just now."
    : "No strategy follows it, so the engine has no book.";
}

/** Best first. A paper order is not in the venue's book, so its level may have no shares. */
function levels(offered, placed, buys) {
  const sizes = new Map(offered);
  const ours = placed.filter((each) => each.buys === buys);
  const prices = new Set([...offered.slice(0, BEST_LEVELS).map(([price]) => price), ...ours.map(({ price }) => price)]);
  return [...prices]
    .sort((a, b) => (buys ? b - a : a - b))
    .map((price) => ({
      price,
      size: sizes.get(price),
      orders: ours.filter((each) => each.price === price).map(({ order }) => order),
    }));
}

function row({ price, size, orders }, kind, largest) {
  return h(
    `tr.${kind}`,
    { key: `${kind} ${price}` },
    h("td", format.quote(price)),
    h("td", meter((size ?? 0) / largest), size ? format.shares(size * format.MICRO) : "–"),
    h("td", orders.map(ownOrder)),
  );
}

function ownOrder(order) {
  const { id, side, label, shares, filled, price } = order;
  return button(format.shares(shares - filled), () => explain(id), {
    key: id,
    class: `chip ${isUnknown(order) ? "grave" : "resting"}`,
    title: `${format.sentence(side.toLowerCase())} ${format.parts(label)[0]} at ${format.exactPrice(price)}`,
  });
}
