// The account's profit.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { figure, gain, panel } from "../base/parts.js";
import { get } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { state, view } from "../engine/state.js";
import { totalIncome } from "./cash.js";
import { RANGES, profitChart, rangeChoices, rangeStart, upToNow } from "./profit-chart.js";

const curve = polled(10, (range) => get("curve", { since: rangeStart(range) }));

export function profit() {
  const { realized, unrealized, fees, free_cash, estimated_rewards, at } = state.health;
  const income = totalIncome();
  const total = realized + unrealized;
  const points = history(at);
  const range = RANGES.find(([seconds]) => seconds && seconds === view.range);
  return panel(
    { id: "profit", title: "Profit", note: income ? "from trading" : "after fees", tools: rangeChoices() },
    h(
      "div.summary",
      h("p.total", gain(total), range && points.length > 0 && h("small", gain(total - points[0][1]), ` in ${range[1]}`)),
      h(
        "dl",
        figure("Realized", gain(realized)),
        figure("Open", gain(unrealized)),
        figure("Fees", format.money(fees)),
        income > 0 && [figure("Income", gain(income)), figure("With income", gain(total + income))],
        estimated_rewards > 0 && figure("Rewards, estimated", `≈ ${format.money(estimated_rewards)}`),
        figure("Free cash", format.money(free_cash)),
      ),
    ),
    profitChart(points, total),
  );
}

/** The profit over the chosen range, up to a time. There are no points until the stored ones have come. */
function history(until) {
  const { answer } = curve(view.range);
  if (!answer) return [];
  const points = upToNow(answer, (profits) => profits.total);
  // The first stored profit is taken after the first fills. Before those there was none.
  const [[first]] = points;
  return !view.range || first > until - view.range + 1 ? [[first - 1, 0], ...points] : points;
}
