// Saying what became of an unknown order.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { act } from "../engine/api.js";
import { confirmed, failed, question } from "./send.js";

const CONFIRM_FIRST = 428;
const LOOK_FIRST =
  "Look it up on Polymarket first. If it filled, press Cancel: the fill is booked once the venue lists the trade.";

/** The engine itself asks twice: it answers the first request with a confirmation for the second to carry. */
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
  if (!outcome) return;
  const what = { act: "resolve", order_id: order.id, outcome };
  const effect = {
    gone: "Its reserve is freed. If it does rest on the venue, it can still fill, beyond your limits.",
    live: "It counts as resting, and keeps its reserve.",
  };
  await act(what).catch((error) => {
    if (error.status !== CONFIRM_FIRST) return failed(error);
    const sure = { label: `Yes, it is ${outcome}`, grave: true };
    return confirmed({ ...what, confirm: error.body.confirm }, "Are you sure?", [terms, effect[outcome]], sure);
  });
}
