// Cash that the engine's trading did not move: income, deposits, withdrawals and outside trading.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { ago, chip, figure, paged, panel } from "../base/parts.js";
import { transaction } from "../base/transaction.js";
import { all, state } from "../engine/state.js";

const NAMES = { outside: "Outside trading", unexplained: "Not explained yet" };
const nameOf = (kind) => NAMES[kind] ?? format.spoken(kind);

export const totalIncome = () => Object.values(state.health.income).reduce((sum, cash) => sum + cash, 0);

/** It is left out until there is something to show. */
export function cash() {
  const { income, deposits, withdrawals, outside_flow, unexplained } = state.health;
  const totals = Object.entries({ ...income, deposit: deposits, withdrawal: -withdrawals, outside: outside_flow });
  const figures = [...totals, ["unexplained", unexplained]].filter(([, amount]) => format.tone(amount));
  const entries = all("cash").filter((entry) => entry.cash);
  if (!figures.length && !entries.length) return null;
  const [shown, more] = paged(
    "cash",
    entries.sort((a, b) => b.at - a.at || b.id - a.id),
    5,
  );
  return panel(
    { id: "cash", title: "Income and transfers", note: "in all, and the latest" },
    h(
      "dl.totals",
      figures.map(([kind, amount]) => figure(nameOf(kind), format.profit(amount))),
    ),
    h("ul.feed", shown.map(entry)),
    more,
  );
}

function entry({ id, kind, cash, at, correction, transaction_hash }) {
  return h(
    "li",
    { key: id },
    h("div", h("b", nameOf(kind)), h("span", format.profit(cash)), correction && chip("Corrected"), ago(at)),
    (correction || transaction_hash) && h("p", format.sentence(correction), transaction_hash && transaction(transaction_hash)),
  );
}
