// Splits, merges, converts and redemptions: those under way, and the latest that have ended.

import { redeem } from "../acts/redeem.js";
import { giveUp } from "../acts/resolve.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { ago, button, chip, gain, outcome, paged, panel } from "../base/parts.js";
import { transaction } from "../base/transaction.js";
import { all, state } from "../engine/state.js";
import { explain } from "./explain.js";

const STATES = {
  QUEUED: ["Queued"],
  SIGNED: ["On its way", "ours"],
  FAILED: ["Failed", "warn"],
  CANCELLED: ["Cancelled"],
};

/** It is left out until there is something to show. */
export function operations() {
  const open = all("operation");
  const sent = new Set(open.filter(({ kind }) => kind === "redeem").map(({ market_id }) => market_id));
  const waiting = all("redemption").filter(({ market_id }) => !sent.has(market_id));
  const ended = all("ended").sort((a, b) => b.updated_at - a.updated_at);
  const listed = [...open, ...waiting, ...ended];
  if (!listed.length) return null;
  const [shown, more] = paged("operations", listed, 5);
  return panel(
    { id: "operations", title: "Operations", note: `${format.count(open.length + waiting.length)} under way` },
    h(
      "ul.feed",
      shown.map((each) => (each.kind ? operation(each) : redemption(each))),
    ),
    more,
  );
}

const isStuck = (id) => state.health.troubles.some(({ code, subject }) => code === "operation_stuck" && subject === id);

function operation(record) {
  const { signal_id, kind, strategy, shares, detail, hook, cash, fee, realized, transactions, updated_at } = record;
  const what = `${format.sentence(kind)} ${format.shares(shares)}${cash ? ` for ${format.money(Math.abs(cash))}` : ""}`;
  const stuck = isStuck(signal_id);
  const [text, tone] = stuck ? ["Stuck", "grave"] : (STATES[record.state] ?? [hook === "by hand" && "By hand"]);
  const facts = [strategy, fee && `fee ${format.money(fee)}`, detail].filter(Boolean).join(" · ");
  return h(
    "li",
    { key: signal_id },
    h("div", h("b", what), realized !== 0 && gain(realized), text && chip(text, tone), ago(updated_at)),
    outcome(record, () => explain(signal_id)),
    h("p", facts, transactions.map(transaction)),
    stuck && button("Give up", () => giveUp(record)),
  );
}

/** Winnings for which no transaction is on its way: they wait for something, or for their cash to come. */
function redemption(job) {
  const { market_id, obstacle, attempts, transactions, at } = job;
  const tried = attempts > 0 && `Tried ${format.counted(attempts, "time")}`;
  return h(
    "li",
    { key: market_id },
    h("div", h("b", "Redeem"), obstacle ? chip("Held up", "warn") : chip("Waiting"), ago(at)),
    outcome(job, () => explain(market_id)),
    h("p", [tried, obstacle && format.sentence(obstacle)].filter(Boolean).join(" · "), transactions.map(transaction)),
    obstacle && button("Try now", redeem),
  );
}
