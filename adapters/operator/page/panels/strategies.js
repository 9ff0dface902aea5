// Every strategy, with whether it trades or why it does not.

import { pauseButtons } from "../acts/pause.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { cell, chip, gain, link, panel, table } from "../base/parts.js";
import { address } from "../base/route.js";
import { holdings, state } from "../engine/state.js";

const HEADINGS = ["Strategy", "Events", "At stake", "Budget", "Orders a minute", "Profit", ""];
const TONES = { trading: "good", resting: "ours", failed: "grave", held_back: "grave" };

export function standingChip({ standing, title, blocked }) {
  return chip(title, state.link === "live" && (TONES[standing] ?? (blocked && "warn")));
}

/** By strategy, the profit of its open positions at the quotes that their rows show. */
export function openProfits() {
  const sums = new Map();
  for (const { strategy, gain } of holdings()) sums.set(strategy, (sums.get(strategy) ?? 0) + gain);
  return sums;
}

export function strategies() {
  const listed = state.health.strategies;
  const blocked = listed.filter(({ diagnosis }) => diagnosis.blocked).length;
  const note = blocked ? `${format.count(blocked)} of ${format.count(listed.length)} kept from trading` : "";
  const open = openProfits();
  const rows = listed.map((status) => row(status, open.get(status.name) ?? 0));
  return rows.length > 0 && panel({ id: "strategies", title: "Strategies", note }, table("rows", HEADINGS, rows));
}

function row(status, open) {
  const { name, diagnosis, events, exposure, budget, realized, last_minute } = status;
  return h(
    "tr",
    { key: name },
    h(
      "td.what",
      link(h("bdi", name), address("strategy", name)),
      standingChip(diagnosis),
      h("small", diagnosis.text),
    ),
    cell("Events", format.count(events)),
    cell("At stake", format.money(exposure)),
    cell("Budget", budget ? format.roundMoney(budget) : "–"),
    cell("Orders/min", format.count(last_minute.admitted ?? 0)),
    h("td.result", gain(realized + open)),
    h("td.action", pauseButtons(status)),
  );
}
