// Cancelling one of the engine's orders, or all.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { all, state } from "../engine/state.js";
import { question, send } from "./send.js";

const OPERATORS = "operator-"; // begins the signal id of an order placed by hand

async function cancelling(order_id, title, texts, answer) {
  if (await question(title, texts, answer, "Keep")) await send({ act: "cancel", order_id });
}

export function cancel({ id, label, side, shares, price, strategy, signal_id, token_id }) {
  const open = () => state.records.order.has(id);
  const selling = side === "SELL" && state.records.stoprule.get(token_id)?.latched;
  const again = selling
    ? "A stop or an exit is selling this position, and will offer its shares again."
    : !signal_id.startsWith(OPERATORS) && `${strategy} may place it again at once. Drain stops buys, and Halt every order.`;
  const terms = h("b", `${format.sentence(side.toLowerCase())} ${format.shares(shares)} at ${format.exactPrice(price)}: ${label}`);
  const texts = () => [terms, open() ? again : "It has ended meanwhile."];
  return cancelling(id, "Cancel this order?", texts, () => [{ label: "Cancel order", grave: true, disabled: !open() }]);
}

export function cancelAll() {
  const texts = () => [
    h("b", `${format.counted(all("order").length, "open order")}, of every strategy and market.`),
    "Strategies and stops may place theirs again at once. Drain stops buys, and Halt every order.",
    state.seed.mode === "live" && "Orders that you placed on Polymarket yourself stay.",
  ];
  return cancelling("all", "Cancel every order?", texts, [{ label: "Cancel all", grave: true }]);
}
