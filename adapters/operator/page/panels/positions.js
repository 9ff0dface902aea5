// The open positions, with their quotes, stops and profit.

import { exit, ownStop, takeBack } from "../acts/exit.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { button, cell, chip, choices, empty, gain, outcome, paged, panel, strategyLink, table } from "../base/parts.js";
import { matching, searchBox } from "../base/search.js";
import { holdings, view } from "../engine/state.js";
import { explain } from "./explain.js";

const SORTS = {
  largest: (a, b) => b.cost - a.cost,
  worst: (a, b) => a.gain - b.gain,
  newest: (a, b) => b.bought_at - a.bought_at,
};
const HEADINGS = ["Outcome", "Shares", "Paid", "Bid", "Ask", "Profit", ""];

export function positions() {
  const held = holdings();
  const found = matching("positions", held);
  const [shown, more] = paged("positions", found.sort(SORTS[view.sort]), 10);
  const sorts = Object.keys(SORTS).map((name) => [name, format.sentence(name)]);
  const tools = [searchBox("positions", "Find a position"), choices("sort", sorts)];
  return panel(
    { id: "positions", title: "Positions", note: format.count(held.length), tools },
    shown.length ? positionTable(shown) : empty(held.length ? "None matches." : "Nothing is held."),
    more,
  );
}

export const positionTable = (held) => table("rows", HEADINGS, held.map(row));

function row(position) {
  const { id, strategy, shares, cost, bid, ask, stop, trading } = position;
  const facts = [`cost ${format.money(cost)}`, trading && stopFacts(stop)];
  return h(
    "tr",
    { key: id },
    h(
      "td.what",
      outcome(position, () => explain(id)),
      h("small", standing(position), strategyLink(strategy), " · ", facts.filter(Boolean).join(" · ")),
    ),
    cell("Shares", format.shares(shares)),
    cell("Paid", format.price((cost / shares) * format.MICRO)),
    cell("Bid", format.quote(bid)),
    cell("Ask", format.quote(ask)),
    h("td.result", gain(position.gain)),
    h("td.action", trading && actions(position)),
  );
}

function stopFacts(stop) {
  const { below } = ownStop(stop) ?? {};
  const facts = [
    stop?.operator && stop.keep && `keeps ${format.shares(stop.keep * format.MICRO)}`,
    stop?.latched && stop.min_price && `for ${format.quote(stop.min_price)} or more`,
    below && `stop ${format.quote(below)}${stop.operator && !stop.keep ? " set aside" : ""}`,
  ];
  return facts.filter(Boolean).join(" · ");
}

/** A stop that has fired may wait on its own terms, so it keeps its Exit. Only an exit with none has no use for one. */
function actions(position) {
  const { operator, keep, min_price } = position.stop ?? {};
  return [
    operator && button("Take back", () => takeBack(position)),
    (!operator || keep || min_price) && button("Exit", () => exit(position)),
  ];
}

function standing({ market, trading, stop, bid, ask, each }) {
  if (market === "resolved") return result(each);
  if (!trading) return chip(format.sentence(market), market === "disputed" && "warn");
  if (stop?.latched) return chip("Selling", "warn", stop.latched);
  if (market === "proposed" || market === "disputed") return chip(`Result ${market}`, "warn");
  if (bid === undefined) return null; // a new position can arrive a pulse before its prices
  return bid == null && chip(ask == null ? `No book, last ${format.price(each)}` : "No bid", "warn");
}

/** `payout` is what a share pays. */
function result(payout) {
  if (payout === format.MICRO) return chip("Won, awaits payout", "good");
  return payout ? chip(`Split, pays ${format.exactPrice(payout)} a share`) : chip("Lost");
}
