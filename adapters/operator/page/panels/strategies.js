// Every strategy, with whether it trades or why it does not.

import { pauseButtons, runs } from "../acts/pause.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { cell, chip, gain, panel, strategyLink, table, withCode } from "../base/parts.js";
import { state } from "../engine/state.js";
import { usage } from "./limits.js";

const HEADINGS = ["Strategy", "Events", "At stake", "Budget", "Orders a minute", "Profit", ""];
const TONES = { trading: "good", resting: "ours", failed: "grave", held_back: "grave" };

export function standingChip({ standing, title, blocked }) {
  return chip(title, state.link === "live" && (TONES[standing] ?? (blocked && "warn")));
}

export function strategies() {
  const listed = state.health.strategies;
  const blocked = listed.filter(({ diagnosis }) => diagnosis.blocked).length;
  const running = listed.filter(({ diagnosis }) => runs(diagnosis.standing)).length;
  const note = blocked ? `${format.count(blocked)} of ${format.count(running)} kept from trading` : "";
  const rows = listed.map(row);
  return rows.length > 0 && panel({ id: "strategies", title: "Strategies", note }, table("rows", HEADINGS, rows));
}

function row(status) {
  const { name, diagnosis, events, exposure, budget, realized, unrealized, last_minute } = status;
  return h(
    "tr",
    { key: name },
    h(
      "td.what",
      strategyLink(name),
      standingChip(diagnosis),
      h("small", withCode(diagnosis.text)),
    ),
    cell("Events", format.count(events)),
    cell("At stake", format.money(exposure)),
    cell("Budget", budget ? [format.roundMoney(budget), usage(exposure / budget)] : "–"),
    cell("Orders/min", format.count(last_minute.admitted ?? 0)),
    h("td.result", gain(realized + unrealized)),
    h("td.action", pauseButtons(status)),
  );
}
