// The cards: the troubles that hold now, as the engine lists them, and then the past events that a person should know of.

import { liftEntryBans, resume } from "../acts/halts.js";
import { resumeStrategy } from "../acts/pause.js";
import { redeem } from "../acts/redeem.js";
import { resolve } from "../acts/resolve.js";
import { grouped, h } from "../base/dom.js";
import * as format from "../base/format.js";
import { ago, button, chip, paged, withCode } from "../base/parts.js";
import { go } from "../base/route.js";
import { all, choose, halted, now, state, view } from "../engine/state.js";
import { explain } from "../panels/explain.js";
import { LEVELS } from "./verdict.js";

const PAST_SHOWN_SECONDS = 86400;

const lift = (kind) => button("Resume", () => resume(kind));
const tryRedeeming = () => button("Try now", redeem);
const explaining = (id) => id && button("Explain", () => explain(id));
const explainPosition = (token) => explaining(all("position").find((held) => held.token_id === token)?.id);

function decideOrder(id) {
  const order = state.records.order.get(id);
  return order && [explaining(id), button("Resolve", () => resolve(order))];
}

/** The subject is a strategy's name, which for an error is followed by where it failed. */
function strategyButtons(subject) {
  const { name } = state.health.strategies.find(({ name }) => subject === name || subject.startsWith(`${name} failed in `)) ?? {};
  return name && [button("View", () => go("strategy", name)), button("Resume", () => resumeStrategy(name))];
}

// The buttons of a trouble, by its code. Each takes the trouble's subject.
const ACTIONS = {
  halted: lift,
  kill_switch: lift,
  access_denied: lift,
  drained: lift,
  other_store: lift,
  entry_bans: () => !halted("Drain") && button("Allow buying", liftEntryBans),
  order_unknown: decideOrder,
  cancel_fill_divergence: decideOrder,
  order_needs_operator: decideOrder,
  strategy_failed: strategyButtons,
  strategy_held: strategyButtons,
  exit_blocked: explainPosition,
  blind_exit: explainPosition,
  cannot_redeem: tryRedeeming,
  redemption_failed: tryRedeeming,
  awaiting_auto_redeem: tryRedeeming,
};

export const concerns = () => [...state.health.troubles.map(present), ...past()];

function present({ code, subject, severity, since, title, cause, advice, more }) {
  const lasted = since && h("time", { title: format.dayAndTime(since) }, `for ${format.span(now() - since)}`);
  return {
    key: `${code} ${subject}`,
    level: LEVELS[severity],
    heading: [title, lasted, more > 0 && chip(`and ${format.count(more)} more like it`)],
    cause,
    advice,
    actions: ACTIONS[code]?.(subject),
  };
}

function* past() {
  const kinds = state.seed.past_alerts;
  const unseen = ({ code, at }) => kinds[code]?.advice && at > Math.max(view.seen[code] ?? 0, now() - PAST_SHOWN_SECONDS);
  for (const [code, alerts] of grouped(all("alert").filter(unseen).reverse(), (alert) => alert.code)) {
    const [{ title, advice }, [latest]] = [kinds[code], alerts];
    yield {
      key: code,
      level: "past",
      heading: [title, ago(latest.at), alerts.length > 1 && chip(`${alerts.length} times`)],
      cause: latest.text,
      advice,
      actions: button("Dismiss", () => dismiss(latest)),
    };
  }
}

function dismiss({ code, at }) {
  const seen = { ...view.seen, [code]: at };
  localStorage.setItem("seen", JSON.stringify(seen));
  choose({ seen });
}

function card({ key, level, heading, cause, advice, actions }) {
  const words = h("div", h("h3", heading), h("p", withCode(cause)), h("p.advice", withCode(advice)));
  return h("li", { key, class: level }, words, h("div.tools", actions));
}

export function attention(list) {
  const [shown, more] = paged("attention", list, 4);
  const properties = { id: "attention", "aria-label": "Needs attention" };
  return list.length > 0 && h("section", properties, h("ul", shown.map(card)), more);
}
