// Saying what became of an unknown order, and giving up a stuck operation.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { answered, failed, question, submit } from "./send.js";

const CONFIRM_FIRST = 428;
const LOOK_FIRST =
  "Look it up on Polymarket first. If it filled, press Cancel: the fill is booked once the venue lists the trade.";
const TOO_LATE = "That question was open for too long, so nothing was changed. Check the order again.";
const EFFECTS = {
  gone: "Its reserve is freed. If it does rest on the venue, it can still fill, beyond your limits.",
  live: "It counts as resting, and keeps its reserve.",
};

export async function resolve(order) {
  const terms = h(
    "b",
    `${order.side} ${format.shares(order.shares)} @ ${format.exactPrice(order.price)} ${order.label}`,
  );
  const outcome = await question(
    "Does this order rest on the venue?",
    [terms, h("code", order.id), LOOK_FIRST],
    [
      { label: "It is live", value: "live" },
      { label: "It is gone", value: "gone" },
    ],
  );
  if (outcome) await ifSure({ order_id: order.id, outcome }, [terms, EFFECTS[outcome]], `Yes, it is ${outcome}`);
}

export function giveUp({ signal_id, kind, label }) {
  const effect = "Its reserve is freed. If it has run or still does, it is booked as if you had made it by hand.";
  const terms = h("b", `${format.sentence(kind)}: ${label}`);
  return ifSure({ order_id: signal_id, outcome: "gone" }, [terms, effect], "Give it up");
}

/**
 * The engine itself asks: it answers the first request with a confirmation for the second to carry. If that has
 * expired by then, it answers with a new one.
 */
async function ifSure(what, texts, label) {
  let confirm;
  for (;;) {
    try {
      return answered(await submit({ act: "resolve", ...what, confirm }));
    } catch (error) {
      if (error.status !== CONFIRM_FIRST) return failed(error);
      if (!(await question("Are you sure?", [confirm && TOO_LATE, ...texts], [{ label, grave: true }]))) return;
      confirm = error.body.confirm;
    }
  }
}
