// One strategy: whether it trades or why not, its money, its records, its funnel and its hooks.

import { pauseButtons } from "../acts/pause.js";
import { curve } from "../base/chart.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { choices, empty, figure, gain, link, paged, panel, table } from "../base/parts.js";
import { address } from "../base/route.js";
import { get } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { all, holdings, now, state, together, view } from "../engine/state.js";
import { totalIncome } from "../panels/cash.js";
import { funnel } from "../panels/funnel.js";
import { inputTable } from "../panels/inputs.js";
import { gauge } from "../panels/limits.js";
import { fillList, orderTable } from "../panels/orders.js";
import { positionTable } from "../panels/positions.js";
import { RANGES } from "../panels/profit.js";
import { openProfits, standingChip } from "../panels/strategies.js";

const NO_PAST = { curve: [], totals: null, order: [], fill: [], disposal: [] };

const followed = polled(10, (name) => get("strategy/events", { name }));
const stored = polled(10, async (name, range) => ({
  name,
  ...(await get("strategy/past", { name, since: range && Math.floor(now() - range) })),
}));

export function strategy(name = "") {
  const status = state.health.strategies.find((each) => each.name === name);
  if (!status) return empty([`No strategy is called “${name}”. `, link("See them all", address("overview"))]);
  const { latest } = stored(name, view.range);
  const past = latest?.name === name ? latest : NO_PAST;
  const own = (records) => records.filter((record) => record.strategy === name);
  const inputs = inputTable(name);
  const runs = !["by_hand", "removed"].includes(status.diagnosis.standing);
  return [
    heading(status, runs),
    h(
      "div.row",
      h(
        "div.column",
        profit(status, past),
        positions(own(holdings())),
        orders(own(all("order")), own(together("finished", past.order))),
        fills(own([...together("fill", past.fill), ...together("disposal", past.disposal)])),
      ),
      h(
        "div.column",
        exposure(status),
        funnel([status]),
        inputs && panel({ id: "inputs", title: "Inputs" }, inputs),
        runs && hooks(status),
        income(past.totals),
        events(status),
      ),
    ),
  ];
}

function heading(status, runs) {
  const { name, diagnosis } = status;
  return h(
    "section.panel.strategy",
    h(
      "header",
      h("h2", h("bdi", name), " ", standingChip(diagnosis)),
      h("div.tools", runs && link("Settings", address("settings")), pauseButtons(status)),
    ),
    h("p", diagnosis.text),
    diagnosis.advice && h("p.quiet", diagnosis.advice),
  );
}

function profit({ name, realized }, { curve: points, totals }) {
  const open = openProfits().get(name) ?? 0;
  const total = realized + open;
  return panel(
    { id: "strategy-profit", title: "Profit", note: "after fees", tools: choices("range", RANGES) },
    h(
      "div.summary",
      h("p.total", gain(total)),
      h(
        "dl",
        figure("Realized", gain(realized)),
        figure("Open", gain(open)),
        totals && [
          figure("Fees", format.money(totals.fees)),
          figure("Traded", format.money(totals.traded)),
          figure("Fills", format.count(totals.fills)),
        ],
      ),
    ),
    total || points.some(([, amount]) => amount)
      ? curve({ key: `${name} ${view.range}`, label: "Profit over time", points: [...points, [state.health.at, total]] })
      : empty("No profit or loss to draw yet."),
  );
}

function exposure({ exposure, budget }) {
  const limit = budget ? ["Of its budget", "budget"] : ["Of max_total, as it has no budget", "max_total"];
  return panel(
    { id: "limits", title: "At stake" },
    h("ul", gauge(...limit, exposure, budget ?? state.health.limits.max_total)),
  );
}

function income(totals) {
  const others = state.health.strategies.length > 1;
  return panel(
    { id: "income", title: "Income" },
    h(
      "dl.facts",
      figure("Paid to the whole wallet", format.money(totalIncome())),
      totals && figure("Traded by it as maker", format.money(totals.as_maker)),
    ),
    h(
      "p.aside",
      others
        ? "The venue pays rewards and rebates to the wallet and names no order, so they cannot be split among strategies."
        : "No other strategy has traded with this store, so this is its own, but for any that you earned elsewhere.",
      " They are not in its profit.",
    ),
  );
}

function hooks({ hooks, errors, last_error }) {
  const milliseconds = (seconds) => `${(seconds * 1000).toFixed(seconds < 0.01 ? 3 : 0)} ms`;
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
  finished.sort((a, b) => b.updated_at - a.updated_at);
  const [shown, more] = paged("strategy orders", [...open, ...finished], 6);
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
