// The profit, and its chart.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { choices, figure, gain, panel } from "../base/parts.js";
import { get } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { choose, state, view } from "../engine/state.js";
import { totalIncome } from "./cash.js";

export const RANGES = [
  [3600, "1 h"],
  [86400, "24 h"],
  [604800, "7 d"],
  [0, "All"],
];
const SIZE = 1000; // of the drawing, which is stretched to fit
const LEAST_STEP_MICROS = 10000;

const curve = polled(10, (range) => get("curve", { since: range && Math.floor(state.health.at - range) }));

export function profit() {
  const { realized, unrealized, fees, free_cash, estimated_rewards, at } = state.health;
  const income = totalIncome();
  const total = realized + unrealized;
  const points = history(at);
  const range = RANGES.find(([seconds]) => seconds && seconds === view.range);
  return panel(
    { id: "profit", title: "Profit", note: income ? "from trading" : "after fees", tools: choices("range", RANGES) },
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
    chart(points.length > 1 ? points : [at - 1, at].map((time) => [time, total])),
  );
}

/** The profit over the chosen range, up to a time. There are no points until the stored ones have come. */
function history(until) {
  const { answer } = curve(view.range);
  if (!answer) return [];
  const stored = answer.filter(([time]) => time < until);
  const points = [...stored, ...state.trail.filter(([time]) => time > (stored.at(-1)?.[0] ?? 0))];
  // The first stored profit is taken after the first fills. Before those there was none.
  const [[first]] = points;
  return !view.range || first > until - view.range + 1 ? [[first - 1, 0], ...points] : points;
}

function chart(points) {
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const levels = gridLevels(points.map(([, amount]) => amount));
  const [low, high] = [levels[0], levels.at(-1)];
  const across = (time) => (time - start) / (end - start);
  const down = (amount) => (high - amount) / (high - low);
  const y = (amount) => (down(amount) * SIZE).toFixed(1);
  const steps = points.map(([time, amount]) => `H${(across(time) * SIZE).toFixed(1)}V${y(amount)}`);
  const line = `M0 ${y(points[0][1])}${steps.join("")}`; // each amount holds until the next
  const base = y(Math.max(low, Math.min(high, 0)));
  const when = end - start > 43200 ? format.dayAndTime : format.clock;
  const pointed = view.pointer !== null && points.findLast(([time]) => across(time) <= view.pointer);
  const [time, amount] = pointed || points.at(-1);
  const place = { "--x": format.percent(across(time)), "--y": format.percent(down(amount)) };
  return h(
    "div.chart",
    h(
      "div.plot",
      { onpointermove: point, onpointerdown: point, onpointerleave: () => choose({ pointer: null }) },
      h(
        "svg",
        { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", role: "img", "aria-label": "Profit over time" },
        levels.map((level) => h("path", { class: level ? "grid" : "zero", d: `M0 ${y(level)}H${SIZE}` })),
        h("path.area", { d: `${line}V${base}H0Z` }),
        h("path.line", { d: line }),
      ),
      h("i", place),
      pointed && h("output", place, gain(amount), ` ${when(time)}`),
    ),
    h("div.amounts", levels.map((level) => h("span", format.roundMoney(level))).reverse()),
    h(
      "div.times",
      [start, (start + end) / 2, end].map((time) => h("span", when(time))),
    ),
  );
}

function point({ clientX, currentTarget }) {
  const { left, width } = currentTarget.getBoundingClientRect();
  choose({ pointer: Math.max(0, Math.min(1, (clientX - left) / width)) });
}

/** A few round amounts that enclose all these. */
function gridLevels(amounts) {
  const [least, most] = [Math.min(...amounts), Math.max(...amounts)];
  const rough = Math.max((most - least) / 4, LEAST_STEP_MICROS);
  const step = [1, 2, 5, 10].map((n) => n * 10 ** Math.floor(Math.log10(rough))).find((size) => size >= rough);
  const first = Math.floor(least / step);
  const steps = Math.max(Math.ceil(most / step) - first, 1);
  return Array.from({ length: steps + 1 }, (_, n) => (first + n) * step);
}
