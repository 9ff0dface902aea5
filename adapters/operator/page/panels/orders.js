// Orders, and the fills and payouts that moved money.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { ago, cell, chip, choices, empty, gain, matching, outcome, paged, panel, searchBox, table } from "../base/parts.js";
import { all, isUnknown, view } from "../engine/state.js";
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
const HEADINGS = ["Outcome", "Side", "Shares", "Price", "Filled", "State"];

export function orders() {
  const open = all("order");
  const listed = view.orders === "open" ? open : all("finished");
  const found = matching("orders", listed, ({ label, strategy, id }) => `${label} ${strategy} ${id}`);
  found.sort((a, b) => isUnknown(b) - isUnknown(a) || b.created_at - a.created_at);
  const [shown, more] = paged("orders", found, 6);
  const subject = view.search.orders?.trim();
  const tools = [
    searchBox("orders", "Find an order"),
    choices("orders", [
      ["open", "Open"],
      ["finished", "Finished"],
    ]),
  ];
  return panel(
    { id: "orders", title: "Orders", note: `${format.count(open.length)} open`, tools },
    shown.length ? orderTable(shown) : empty(subject ? "None of these matches." : "None."),
    more,
    subject && h("div.more", h("button", { onclick: () => explain(subject) }, "Look it up in the whole store")),
  );
}

export const orderTable = (orders) => table("rows", HEADINGS, orders.map(order));

function order({ id, label, market_id, strategy, role, order_type, side, shares, price, filled, state, detail, created_at }) {
  const [text, kind] = STATES[state] ?? [format.sentence(state.toLowerCase())];
  const facts = `${strategy} · ${role.replace("_", " ")} · ${order_type} · `;
  return h(
    "tr",
    { key: id },
    h(
      "td.what",
      outcome({ label, market_id }, () => explain(id)),
      h("small", facts, ago(created_at)),
    ),
    cell("Side", format.sentence(side.toLowerCase())),
    cell("Shares", format.shares(shares)),
    cell("Price", format.exactPrice(price)),
    cell("Filled", format.shares(filled)),
    h("td.result", chip(text, kind, detail)),
  );
}

export function fills() {
  const [shown, more] = paged(
    "fills",
    [...all("fill"), ...all("disposal")].sort((a, b) => b.at - a.at),
    5,
  );
  return panel(
    { id: "fills", title: "Fills", note: "and payouts, the latest" },
    shown.length ? fillList(shown) : empty("None yet."),
    more,
  );
}

export const fillList = (movements) => h("ul.feed", movements.map(movement));

function movement({
  order_id,
  trade_id,
  position_id,
  market_id,
  label,
  side,
  shares,
  price,
  cash,
  cause,
  realized,
  settlement,
  at,
}) {
  const what = side
    ? `${side === "BUY" ? "Bought" : "Sold"} ${format.shares(shares)} at ${format.price(price)}`
    : `${format.money(cash)} for ${format.shares(shares)}: ${cause}`;
  const note = SETTLEMENTS[settlement];
  return h(
    "li",
    { key: `${order_id ?? position_id} ${trade_id ?? at}` },
    h("div", h("b", what), side !== "BUY" && settlement !== "FAILED" && gain(realized), note && chip(...note), ago(at)),
    outcome({ label, market_id }, () => explain(order_id ?? position_id)),
  );
}
