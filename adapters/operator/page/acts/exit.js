// Selling one position or all as a stop would, and taking that back.

import { h } from "../base/dom.js";
import { fields, numberField, priceProblem, problem, sizeProblem } from "../base/fields.js";
import * as format from "../base/format.js";
import { halted, holdings } from "../engine/state.js";
import { sendOnce } from "./once.js";
import { confirmed, question } from "./send.js";
import { trusted } from "./trust.js";

const HOW = "The engine sells as a stop does: near the market at first, then lower every 10 s, but never to a bid far below it.";
const PAIRS = "Any pairs of Yes and No are merged for $1 each, and sold only if that fails.";

const blocked = () => halted("LifecycleHalt") && "LifecycleHalt is set, so no sell leaves until it is lifted.";

/** The strategy's stop, also while an exit has set it aside. */
export const ownStop = (stop) => (stop?.operator ? JSON.parse(stop.set_aside) : stop);

/** `note` is added to the question. */
export async function exit({ id, label }, note) {
  const terms = {};
  const current = () => holdings().find((position) => position.id === id && position.trading);
  const texts = () => {
    const position = current();
    if (!position) return [h("b", label), "It is sold, or its market has closed."];
    return [
      h("b", `${format.shares(position.shares)} ${label}`),
      fields(
        numberField("Shares", terms, "shares", { placeholder: "All" }),
        trusted() && numberField("Least price", terms, "min_price", { placeholder: "None" }),
      ),
      problem(mistake(position, terms)) || worth(position, terms),
      HOW,
      aboutStop(position, terms),
      blocked(),
      "No strategy buys it again until you resume.",
      note,
    ];
  };
  const answers = () => [{ label: "Sell", grave: true, disabled: !current() || mistake(current(), terms) }];
  if (await question("Sell this position?", texts, answers)) await sendOnce({ act: "exit", position: id, ...terms });
}

function mistake(position, { shares, min_price }) {
  const tooMany = shares * format.MICRO > position.shares && `Only ${format.shares(position.shares)} shares are held.`;
  return sizeProblem(shares) || priceProblem(min_price) || tooMany;
}

function worth({ shares: held, bid, gain }, { shares, min_price }) {
  if (bid == null) return "There is no bid just now, so the shares are offered until a buyer comes.";
  if (bid < min_price) return `The bid of ${format.quote(bid)} is below that, so the exit waits. You can take it back.`;
  const part = shares ? (shares * format.MICRO) / held : 1;
  const result = `a ${gain < 0 ? "loss" : "profit"} of ${format.money(Math.abs(gain * part))}`;
  return `At the bid of ${format.quote(bid)} the sale brings ${format.money(held * part * bid)}, ${result} before the fee.`;
}

function aboutStop({ stop, shares: held }, { shares, min_price }) {
  const own = ownStop(stop);
  if (!own) return stop && "This replaces the terms of your earlier exit.";
  if (own.latched) return "Its stop has fired already. If its fee cap or least price holds it back, this sells without.";
  const at = `Its stop at ${format.quote(own.below)}`;
  if (shares * format.MICRO < held) return `${at} stays. If that fires, it sells every share on its own terms.`;
  return min_price && `${at} is set aside while the exit waits, so nothing sells below your price.`;
}

export function takeBack({ id, label, stop }) {
  const own = ownStop(stop);
  const after = own?.latched ? "Its own stop had fired, and sells again." : own && `Its stop is at ${format.quote(own.below)} again.`;
  const texts = [h("b", label), "What is not sold yet is kept, and its strategy may buy it again.", after];
  return confirmed({ act: "take_back", position: id }, "Take the exit back?", texts, { label: "Take back" });
}

export function exitAll() {
  const texts = () => {
    const held = holdings().filter((position) => position.trading);
    const [cost, gain] = ["cost", "gain"].map((key) => held.reduce((sum, position) => sum + position[key], 0));
    const size = `${format.counted(held.length, "position")}, bought for ${format.money(cost)}, now at ${format.profit(gain)}.`;
    return [h("b", size), "Drain is set, so that nothing is bought again.", HOW, PAIRS, blocked()];
  };
  return confirmed({ act: "exit", position: "all" }, "Sell everything?", texts, { label: "Sell all", grave: true });
}
