// What the wallet holds that is not the engine's. The engine never touches it, unless the operator adopts it.

import { adopt } from "../acts/adopt.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { button, chip, paged, panel } from "../base/parts.js";
import { get } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { state } from "../engine/state.js";

const LEAST_SHARES_MICROS = 10000; // fewer can be neither sold nor adopted

const stored = polled(3, () => get("outside"));

/** It is left out until there is something to show. */
export function outside() {
  const { shares = {}, orders = [], labels = {} } = (state.seed.mode === "live" && stored().answer) || {};
  const named = (token_id) => h("p", h("bdi", labels[token_id] ?? `Token ${token_id}`));
  const held = Object.entries(shares).filter(([, amount]) => amount >= LEAST_SHARES_MICROS);
  if (!held.length && !orders.length) return null;
  const holding = ([token_id, amount]) =>
    h(
      "li",
      { key: token_id },
      h("div", h("b", `${format.shares(amount)} shares`), h("span.tools", button("Adopt", () => adopt(token_id)))),
      named(token_id),
    );
  const order = ({ order_id, token_id, side, shares, matched, price }) => {
    const terms = `${format.sentence(side.toLowerCase())} ${format.shares(shares - matched)} at ${format.exactPrice(price)}`;
    return h("li", { key: order_id }, h("div", h("b", terms), chip("Your order on Polymarket")), named(token_id));
  };
  const [shown, more] = paged("outside", [...held.sort((a, b) => b[1] - a[1]).map(holding), ...orders.map(order)], 5);
  const tools = held.length > 1 && button("Adopt all", () => adopt("all"));
  return panel({ id: "outside", title: "Outside the engine", note: "under no limit or stop", tools }, h("ul.feed", shown), more);
}
