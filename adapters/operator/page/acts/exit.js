// Selling one position, or all.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { halted, holdings } from "../engine/state.js";
import { confirmed } from "./send.js";

const blocked = () => halted("LifecycleHalt") && "LifecycleHalt is set, so no sell leaves until it is lifted.";

const HOW = "It sells as a stop does: near the market at first, then lower every 10 s, but never to a lowball bid.";

export function exit(position) {
  const { id, label, shares, bid, gain } = position;
  const worth =
    bid == null
      ? "There is no bid just now, so the shares are offered until a buyer comes."
      : `At the bid of ${format.quote(bid)} that is ${format.profit(gain)}, before fees.`;
  const again = "No strategy buys it again until you resume.";
  const texts = [h("b", `${format.shares(shares)} ${label}`), worth, HOW, blocked(), again];
  return confirmed({ act: "exit", position: id }, "Sell this position?", texts, { label: "Sell", grave: true });
}

export function exitAll() {
  const held = holdings().filter((position) => position.trading);
  const [cost, gain] = ["cost", "gain"].map((key) => held.reduce((sum, position) => sum + position[key], 0));
  const size = `${format.counted(held.length, "position")}, bought for ${format.money(cost)}, now at ${format.profit(gain)}.`;
  const texts = [h("b", size), "Drain is set, so that nothing is bought again.", HOW, blocked()];
  return confirmed({ act: "exit", position: "all" }, "Sell everything?", texts, { label: "Sell all", grave: true });
}
