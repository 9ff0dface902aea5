// One strategy: whether it trades or why not, its money, its records, its funnel and its hooks.

import { pauseButtons } from "../acts/pause.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { empty, figure, gain, link, paged, panel, table, withCode } from "../base/parts.js";
import { address } from "../base/route.js";
import { get } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { all, holdings, isUnknown, state, together, view } from "../engine/state.js";
import { totalIncome } from "../panels/cash.js";
import { funnel } from "../panels/funnel.js";
import { inputTable } from "../panels/inputs.js";
import { gauge } from "../panels/limits.js";
import { fillList, orderTable } from "../panels/orders.js";
import { positionTable } from "../panels/positions.js";
import { profitChart, rangeChoices, rangeStart, upToNow } from "../panels/profit-chart.js";
import { standingChip } from "../panels/strategies.js";

const NO_PAST = { curve: null, totals: null, order: [], fill: [], disposal: [] };

const followed = polled(10, (name) => get("strategy/events", { name }));
const stored = polled(10, async (name, range) => ({
  name,
  ...(await get("strategy/past", { name, since: rangeStart(range) })),
}));

export function strategy(name = "") {
  const status = state.health.strategies.find((each) => each.name === name);
  if (!status) return empty([`No strategy is called “${name}”. `, link("See them all", address("overview"))]);
  const { latest, error } = stored(name, view.range);
  const past = latest?.name === name ? latest : NO_PAST;
  const own = (records) => records.filter((record) => record.strategy === name);
  const inputs = inputTable(name);
  const runs = !["by_hand", "removed"].includes(status.diagnosis.standing);
  return [
    heading(status, runs),
    error && h("p.aside.loss", `Its stored records could not be read, so some may be missing here: ${error.message}`),
    h("div.row", profit(status, past), h("div.column", exposure(status), funnel([status]))),
    h(
      "div.row",
      h("div.column", positions(own(holdings())), orders(own(all("order")), own(together("finished", past.order)))),
      h(
        "div.column",
        fills(own([...together("fill", past.fill), ...together("disposal", past.disposal)])),
        runs && hooks(status),
      ),
    ),
    h("div.row.even", runs && events(status), inputs && panel({ id: "inputs", title: "Inputs" }, inputs), income(past.totals)),
  ];
}

function heading(status, runs) {
  const { name, diagnosis } = status;
  return h(
    "section.panel.strategy",
    h(
      "header",
      h("h2", h("bdi", name), " ", standingChip(diagnosis)),
      h("div.tools", runs && link("Settings", address("settings", name)), pauseButtons(status)),
    ),
    h("p", withCode(diagnosis.text)),
    diagnosis.advice && h("p.quiet", withCode(diagnosis.advice)),
  );
}

function profit({ name, realized, unrealized }, { curve, totals }) {
  const total = realized + unrealized;
  const points = curve ? upToNow(curve, (profits) => profits.byStrategy.get(name) ?? 0) : [];
  return panel(
    { id: "profit", title: "Profit", note: "after fees", tools: rangeChoices() },
    h(
      "div.summary",
      h("p.total", gain(total)),
      h(
        "dl",
        figure("Realized", gain(realized)),
        figure("Open", gain(unrealized)),
        totals && [
          figure("Fees", format.money(totals.fees)),
          figure("Traded", format.money(totals.traded)),
          figure("Fills", format.count(totals.fills)),
        ],
      ),
    ),
    total || points.some(([, amount]) => amount)
      ? profitChart(points, total)
      : empty("No profit or loss to draw yet."),
  );
}

function exposure({ exposure, budget }) {
  const used = budget
    ? gauge("Of its budget", "budget", exposure, budget)
    : gauge("Of the account's max_total", "max_total", exposure, state.health.limits.max_total);
  return panel({ id: "limits", title: "At stake", note: !budget && "it has no budget of its own" }, h("ul", used));
}

function income(totals) {
  const { strategies, estimated_rewards } = state.health;
  return panel(
    { id: "income", title: "Income", note: "not in its profit" },
    h(
      "dl.facts",
      figure("Paid to the whole wallet", format.money(totalIncome())),
      estimated_rewards > 0 && figure("Rewards of the whole wallet, estimated", `≈ ${format.money(estimated_rewards)}`),
      totals && figure("Traded by this strategy as maker", format.money(totals.as_maker)),
    ),
    strategies.length > 1 &&
      h("p.aside", "The venue names no order when it pays a reward or a rebate, so they cannot be split among strategies."),
  );
}

function hooks({ hooks, errors, last_error }) {
  const milliseconds = (seconds) => `${(seconds * 1000).toFixed(3)} ms`;
  const row = ({ hook, calls, seconds, worst_seconds }) =>
    h(
      "tr",
      { key: hook },
      [hook, format.count(calls), milliseconds(seconds / calls), milliseconds(worst_seconds)].map((text) => h("td", text)),
    );
  return panel(
    { id: "hooks", title: "Hooks", note: `${format.counted(errors, "error")} in this run` },
    hooks.length ? table("compact", ["", "Calls", "Mean", "Worst"], hooks.map(row)) : empty("None has been called."),
    last_error && h("p.aside.loss", "The latest error: ", last_error),
  );
}

function events({ name, events }) {
  const [shown, more] = paged("strategy events", followed(name).answer ?? [], 5);
  const item = ({ title, markets, market_id }) =>
    h(
      "li",
      { key: market_id },
      link(h("bdi", title), address("market", market_id)),
      h("small", format.counted(markets, "market")),
    );
  return panel(
    { id: "followed", title: "Events followed", note: format.count(events) },
    events ? h("ul.feed", shown.map(item)) : empty("None."),
    more,
  );
}

function positions(held) {
  const [shown, more] = paged(
    "strategy positions",
    held.sort((a, b) => b.cost - a.cost),
    6,
  );
  return panel(
    { id: "positions", title: "Positions", note: format.count(held.length) },
    shown.length ? positionTable(shown) : empty("Nothing is held."),
    more,
  );
}

function orders(open, finished) {
  open.sort((a, b) => isUnknown(b) - isUnknown(a) || b.created_at - a.created_at);
  finished.sort((a, b) => b.updated_at - a.updated_at);
  const [shown, more] = paged("strategy orders", [...open, ...finished], 5);
  return panel(
    { id: "orders", title: "Orders", note: `${format.count(open.length)} open, then the latest finished` },
    shown.length ? orderTable(shown) : empty("None."),
    more,
  );
}

function fills(movements) {
  const [shown, more] = paged(
    "strategy fills",
    movements.sort((a, b) => b.at - a.at),
    5,
  );
  return panel(
    { id: "fills", title: "Fills", note: "and payouts, the latest" },
    shown.length ? fillList(shown) : empty("None yet."),
    more,
  );
}
