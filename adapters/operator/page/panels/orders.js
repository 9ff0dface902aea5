// Orders, and the fills and payouts that moved money.

import { cancel, cancelAll } from "../acts/cancel.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { ago, button, cell, chip, choices, empty, gain, outcome, paged, panel, strategyLink, table } from "../base/parts.js";
import { matching, searchBox } from "../base/search.js";
import { all, isOpen, isUnknown, view } from "../engine/state.js";
import { explain } from "./explain.js";

const STATES = {
  NEW: ["Sending"],
  PLACED: ["Resting", "ours"],
  PARTIAL: ["Part filled", "ours"],
  FILLED: ["Filled", "good"],
  REJECTED: ["Rejected", "warn"],
  AMBIGUOUS_SUBMIT: ["Unknown", "grave"],
  AMBIGUOUS_CANCEL: ["Cancel unknown", "grave"],
};
const SETTLEMENTS = { MATCHED: ["Settling"], FAILED: ["Failed, reversed", "grave"] };
const HEADINGS = ["Outcome", "Side", "Shares", "Price", "Filled", "State", ""];

/** When an open order was placed, or a finished one ended. */
const timeOf = (order) => (isOpen(order) ? order.created_at : order.updated_at);

export function orders() {
  const open = all("order");
  const listed = view.orders === "open" ? open : all("finished");
  const found = matching("orders", listed);
  found.sort((a, b) => isUnknown(b) - isUnknown(a) || timeOf(b) - timeOf(a));
  const [shown, more] = paged("orders", found, 6);
  const subject = view.search.orders?.trim();
  const tools = [
    searchBox("orders", "Find an order"),
    choices("orders", [
      ["open", "Open"],
      ["finished", "Finished"],
    ]),
    open.length > 1 && button("Cancel all", cancelAll),
  ];
  return panel(
    { id: "orders", title: "Orders", note: `${format.count(open.length)} open`, tools },
    shown.length ? orderTable(shown) : empty(subject ? "None of these matches." : "None."),
    more,
    subject && h("div.more", h("button", { onclick: () => explain(subject) }, "Look it up in the whole store")),
  );
}

export const orderTable = (orders) => table("rows", HEADINGS, orders.map(order));

function order(record) {
  const { id, strategy, role, order_type, side, shares, price, filled, state, detail } = record;
  const [text, kind] = STATES[state] ?? [format.sentence(state.toLowerCase())];
  const facts = ` · ${role.replace("_", " ")} · ${order_type} · `;
  return h(
    "tr",
    { key: id },
    h(
      "td.what",
      outcome(record, () => explain(id)),
      h("small", strategyLink(strategy), facts, ago(timeOf(record))),
    ),
    cell("Side", format.sentence(side.toLowerCase())),
    cell("Shares", format.shares(shares)),
    cell("Price", format.exactPrice(price)),
    cell("Filled", format.shares(filled)),
    h("td.result", chip(text, kind, detail)),
    h("td.action", isOpen(record) && button("Cancel", () => cancel(record))),
  );
}

/** The list is about as long as the positions and orders beside it. */
export function fills() {
  const rowsBeside = Math.min(all("position").length, 10) + Math.min(all("order").length, 6);
  const movements = [...all("fill"), ...all("disposal")].sort((a, b) => b.at - a.at);
  const [shown, more] = paged("fills", movements, rowsBeside > 10 ? 10 : 5);
  return panel(
    { id: "fills", title: "Fills", note: "and payouts, the latest" },
    shown.length ? fillList(shown) : empty("None yet."),
    more,
  );
}

export const fillList = (movements) => h("ul.feed", movements.map(movement));

function disposal(shares, cash, cause) {
  if (cause === "redeemed") return `Redeemed ${shares} for ${cash}`;
  return cause === "it lost" ? `Lost ${shares} at resolution` : `${cash} for ${shares} shares: ${cause}`;
}

function movement(record) {
  const { order_id, trade_id, position_id, strategy, side, shares, price, cash, cause, realized, settlement, at } = record;
  const what = side
    ? `${side === "BUY" ? "Bought" : "Sold"} ${format.shares(shares)} at ${format.price(price)}`
    : disposal(format.shares(shares), format.money(cash), cause);
  const note = SETTLEMENTS[settlement];
  return h(
    "li",
    { key: `${order_id ?? position_id} ${trade_id ?? at}` },
    h("div", h("b", what), side !== "BUY" && settlement !== "FAILED" && gain(realized), note && chip(...note), ago(at)),
    outcome(record, () => explain(order_id ?? position_id)),
    h("small", strategyLink(strategy)),
  );
}
