// A profit over time, for the account and for each strategy. It is drawn here, so that the page opens without plotly.js.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { choices, gain } from "../base/parts.js";
import { choose, state, view } from "../engine/state.js";

export const RANGES = [
  [3600, "1 h"],
  [86400, "24 h"],
  [604800, "7 d"],
  [0, "All"],
];
const SIZE = 1000; // of the drawing, which is stretched to fit
const LEAST_STEP_MICROS = 10000;

export const rangeChoices = () => choices("range", RANGES);

/** Where a range of so many seconds begins. Both are 0 for all time. */
export const rangeStart = (range) => range && Math.floor(state.health.at - range);

/** A stored curve, followed by the profits that have come since. `profitIn` picks the amount from each of those. */
export function upToNow(curve, profitIn) {
  const stored = curve.filter(([time]) => time < state.health.at);
  const later = state.trail.filter(({ at }) => at > (stored.at(-1)?.[0] ?? 0));
  return [...stored, ...later.map((profits) => [profits.at, profitIn(profits)])];
}

/** `points` are pairs of time and amount. With fewer than two, it draws the present `total` as a level line. */
export function profitChart(points, total) {
  const { at } = state.health;
  return chart(points.length > 1 ? points : [at - 1, at].map((time) => [time, total]));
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
