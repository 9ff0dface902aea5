// An outcome's price over time, with our orders, fills and stop, and the strategies' notes.

import { chart } from "../base/chart.js";
import { grouped, h } from "../base/dom.js";
import * as format from "../base/format.js";
import { button, empty, panel } from "../base/parts.js";
import { get } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { choose, isOpen, view } from "../engine/state.js";
import { seenFrom } from "./book.js";

const SPANS = new Map([
  [600, "10 min"],
  [3600, "1 h"],
  [86400, "24 h"],
  [604800, "7 d"],
  [7776000, "90 d"],
]);
const MOST_NOTES = 8;
const NOTE_DASHES = ["dot", "dashdot", "longdash", "dash"];

const venuePrices = polled(30, (id, seconds) => get("market/prices", { id, seconds }));

/** The seconds that the reader chose. Otherwise a day, or as much more as shows when our latest position was opened. */
export function spanFor(activity) {
  const opened = activity?.positions.at(-1)?.opened_at;
  const needed = Math.max(86400, opened ? activity.end - opened : 0);
  return view.marketSpan ?? [...SPANS.keys()].find((seconds) => seconds >= needed) ?? Math.max(...SPANS.keys());
}

export function priceChart({ market, side, activity }) {
  const seconds = activity.end - activity.start;
  const { answer: { prices = [], trouble } = {} } = venuePrices(market.id, seconds);
  const outcome = market.outcomes[side];
  const series = [
    ...priceLines(side, prices, activity),
    ...noteLines(market, outcome, activity),
    ...stopLines(market, outcome, activity),
    ...orderLines(outcome, activity),
    ...fillMarks(outcome, activity),
    {
      name: "Payout",
      mark: "diamond",
      colour: "ink",
      points: market.payouts ? [[activity.end, market.payouts[side]]] : [],
    },
  ].filter(({ points }) => points.some(([, value]) => value != null));
  const option = ([value, label]) =>
    button(label, () => choose({ marketSpan: value }), { "aria-pressed": String(value === seconds) });
  const label = `The price of ${outcome.name} over time`;
  return panel(
    { id: "price", title: "Price", note: `of ${outcome.name}`, tools: h("div.choices", [...SPANS].map(option)) },
    series.length
      ? chart({ key: `${outcome.token_id} ${seconds}`, label, series })
      : empty("No price is known in this time."),
    trouble && h("p.more", `The venue's earlier prices are missing: ${trouble}.`),
  );
}

/** Of values that each hold until the next: those in the span, from the one that stood at its start, and up to its end. */
function across({ start, end }, points) {
  const first = Math.max(
    0,
    points.findLastIndex(([at]) => at <= start),
  );
  const inside = points.slice(first).map(([at, value]) => [Math.min(Math.max(at, start), end), value]);
  // A line is drawn only up to its last value, so each value is repeated where a gap or the span's end follows it.
  return [...inside, [end, null]].flatMap(([at, value], place) => {
    const before = inside[place - 1]?.[1];
    return value == null && before != null
      ? [
          [at, before],
          [at, null],
        ]
      : [[at, value]];
  });
}

const mirror = (price) => (price == null ? null : 1 - price);

/** The engine gives the first outcome's prices. The second's are their mirror image. */
function priceLines(side, prices, activity) {
  const seen = (price) => (side ? mirror(price) : price);
  const quoted = (column) =>
    across(
      activity,
      activity.quotes.map((quote) => [quote[0], seen(quote[column])]),
    );
  return [
    { name: "Midpoint", colour: "quiet", points: prices.map(([at, price]) => [at, seen(price)]) },
    { name: "Bid", colour: "good", points: quoted(side ? 2 : 1) },
    { name: "Ask", colour: "grave", points: quoted(side ? 1 : 2) },
  ];
}

/**
 * A figure from 0 to 1 is drawn as a price. One on another scale waits in the legend. So does one on the other outcome,
 * except `fair`, which is a probability and so has a mirror image.
 */
function noteLines({ outcomes }, outcome, activity) {
  const numbers = activity.notes.filter(({ points }) => points.some(([, value]) => value != null));
  const several = new Set(numbers.map(({ strategy }) => strategy)).size > 1;
  const lines = numbers.map(({ strategy, token_id, name, points }, place) => {
    const other = outcomes.find((each) => each !== outcome && each.token_id === token_id);
    const side = points.some(([, value]) => value < 0 || value > 1);
    const mirrored = other && name === "fair" && !side;
    const named = other ? `${mirrored ? "1 − " : ""}${name} of ${other.name}` : name;
    return {
      name: several ? `${strategy}: ${named}` : named,
      colour: "ink",
      dash: NOTE_DASHES[place % NOTE_DASHES.length],
      points: across(activity, mirrored ? points.map(([at, value]) => [at, mirror(value)]) : points),
      side,
      hidden: side || Boolean(other && !mirrored),
    };
  });
  return lines.sort((a, b) => a.hidden - b.hidden).slice(0, MOST_NOTES);
}

function stopLines({ outcomes }, outcome, activity) {
  return outcomes.map((each) => {
    const seen = (level) => (each === outcome ? level : mirror(level));
    const points = across(
      activity,
      activity.stops[each.token_id].map(([at, level]) => [at, seen(level)]),
    );
    return { name: each === outcome ? "Stop" : `Stop on ${each.name}`, colour: "warn", dash: "dash", points };
  });
}

const terms = ({ shares, label, price }) =>
  `${format.shares(shares)} ${format.parts(label)[0]} at ${format.price(price)}`;

/** Each order is a line at its price for as long as it was open, with a mark where it was placed. */
function orderLines(outcome, { orders, start, end }) {
  const lines = orders.flatMap((order) => {
    const [from, until] = [Math.max(order.created_at, start), isOpen(order) ? end : Math.min(order.updated_at, end)];
    const text = `${order.strategy}: ${order.side.toLowerCase()} ${terms(order)}, ${order.state.toLowerCase()}`;
    const { price } = seenFrom(outcome, order);
    return until < start
      ? []
      : [
          [from, price, text],
          [until, price, text],
          [until, null],
        ];
  });
  return [{ name: "Our orders", mark: "line-ns-open", joined: true, points: lines }];
}

/** A fill of the other outcome is at its mirror price, and points the other way. */
function fillMarks(outcome, { fills, start }) {
  const verb = (fill) => (fill.side === "BUY" ? "Bought" : "Sold");
  const nameOf = (fill) =>
    fill.token_id === outcome.token_id ? verb(fill) : `${verb(fill)} ${format.parts(fill.label)[0]}`;
  const shown = fills.filter((fill) => fill.at >= start && fill.settlement !== "FAILED");
  return [...grouped(shown, nameOf)].map(([name, alike]) => ({
    name,
    mark: seenFrom(outcome, alike[0]).buys ? "triangle-up" : "triangle-down",
    points: alike.map((fill) => [
      fill.at,
      seenFrom(outcome, fill).price,
      `${verb(fill)} ${terms(fill)}, for ${fill.strategy}`,
    ]),
  }));
}
