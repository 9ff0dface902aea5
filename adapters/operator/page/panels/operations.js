// Splits, merges, converts and redemptions: those under way, and the latest that have ended.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { ago, chip, gain, outcome, paged, panel } from "../base/parts.js";
import { all } from "../engine/state.js";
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
  const listed = [...open, ...all("ended").sort((a, b) => b.updated_at - a.updated_at)];
  if (!listed.length) return null;
  const [shown, more] = paged("operations", listed, 5);
  return panel(
    { id: "operations", title: "Operations", note: `${format.count(open.length)} under way` },
    h("ul.feed", shown.map(operation)),
    more,
  );
}

function operation({ signal_id, kind, label, market_id, shares, state, detail, hook, cash, realized, updated_at }) {
  const what = `${format.sentence(kind)} ${format.shares(shares)}${cash ? ` for ${format.money(Math.abs(cash))}` : ""}`;
  const [text, tone] = STATES[state] ?? [hook === "by hand" && "By hand"];
  return h(
    "li",
    { key: signal_id },
    h("div", h("b", what), realized !== 0 && gain(realized), text && chip(text, tone, detail), ago(updated_at)),
    outcome({ label, market_id }, () => explain(signal_id)),
  );
}
