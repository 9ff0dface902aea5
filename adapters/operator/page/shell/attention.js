// What needs a person, the most severe first. All but the alerts go away by themselves when their cause does.

import { liftEntryBans, resume } from "../acts/halts.js";
import { redeem } from "../acts/redeem.js";
import { resolve } from "../acts/resolve.js";
import { grouped, h } from "../base/dom.js";
import * as format from "../base/format.js";
import { ago, button, paged } from "../base/parts.js";
import { all, choose, halted, isUnknown, now, restricted, state, view } from "../engine/state.js";
import { explain } from "../panels/explain.js";

const ALERT_SHOWN_SECONDS = 86400;
const FEED_GRACE_SECONDS = 10; // a socket that reconnects within this time is not shown as down
const HALTS = {
  LifecycleHalt: ["grave", "Halted: no order leaves, not even a stop"],
  PnlKillSwitch: ["grave", "The kill switch has tripped: buying is stopped"],
  ExchangeAccess: ["grave", "The venue is turning the engine away"],
  Drain: ["warn", "Drained: no new buys, exits go on"],
};
const FEEDS = {
  market: ["grave", "A market feed is down", "Nothing is bought in its books, and their stops rely on REST."],
  user: ["grave", "Our orders and fills are not being followed", "The user socket or REST is down. Buys wait."],
  rtds: ["warn", "The RTDS feed is silent", "Stops go by the market channel's trades alone."],
  "wallets rtds": ["warn", "The feed of wallets' trades is silent", "Their fills come seconds late, or not at all."],
  "wallets index": ["warn", "Wallets' past trades cannot be read", "Fills that the feed missed wait until they can."],
  wallets: ["warn", "Wallets are not being followed", "Their fills go unheard."],
  scores: ["warn", "The feed of scores is down", "Scores are stale, and a game may start or end unheard."],
};
const GRAVE = new Set([
  "blind_exit",
  "other_store",
  "disk_low",
  "strategy_held",
  "cancel_stuck",
  "holdings_mismatch",
  "orders_refused",
  "no_funds",
  "strategy_failed",
]);
const TOLD_BY_STATE = new Set(["order_needs_operator", "exit_blocked", "feed_down"]);

export function concerns() {
  const alerts = all("alert").reverse();
  const bySubject = grouped(alerts, (alert) => alert.subject);
  const about = (code, subject) => bySubject.get(subject)?.find((alert) => alert.code === code);
  const list = [...halts(), ...venue(), ...orders(about), ...exits(about), ...feeds(about), ...redemptions()];
  list.push(...unseenAlerts(alerts), ...entryBans());
  return list.sort((a, b) => (b.level === "grave") - (a.level === "grave"));
}

function* halts() {
  for (const { kind, cause, at } of all("halt")) {
    const [level, title] = HALTS[kind] ?? ["grave", kind];
    yield {
      key: kind,
      level,
      title,
      at,
      text: `${kind}: ${cause}.`,
      actions: button("Resume", () => resume(kind)),
    };
  }
  const loss = state.health.loss_pause;
  const text = `At the quotes of the moment, ${loss}. If that lasts 30 s, a halt is set. Exits go on.`;
  if (loss) yield { key: "pause", level: "warn", title: "Buying is paused by a loss", text };
}

function* entryBans() {
  const bans = all("entryban");
  if (!bans.length) return;
  yield {
    key: "entry bans",
    level: "warn",
    title: "What you exited is not bought again",
    text: bans.map((ban) => ban.label).join("; "),
    actions: !halted("Drain") && button("Allow buying", liftEntryBans),
  };
}

function* venue() {
  const text = "It is restarting, or takes only cancels or post-only orders. Exits wait, and resting orders may fill.";
  if (restricted()) yield { key: "venue", level: "warn", title: "The venue is holding orders back", text };
}

function* orders(about) {
  for (const order of all("order").filter(isUnknown)) {
    const stuck = about("order_needs_operator", order.id);
    const terms = `${order.side} ${format.shares(order.shares)} @ ${format.exactPrice(order.price)} ${order.label}`;
    yield {
      key: order.id,
      level: stuck ? "grave" : "warn",
      title: stuck
        ? "The venue's records cannot tell what became of an order"
        : "An order is unknown: the engine is asking the venue",
      text: `${terms} (${order.detail}).`,
      at: order.updated_at,
      actions: [button("Explain", () => explain(order.id)), button("Resolve", () => resolve(order))],
    };
  }
}

function* exits(about) {
  for (const { id, token_id, opened_at } of all("position")) {
    const alert = about("exit_blocked", token_id);
    const leaving = state.records.stoprule.get(token_id)?.latched;
    if (alert?.at >= opened_at && (leaving || unseen(alert))) {
      const actions = [button("Explain", () => explain(id)), !leaving && dismissal(alert)];
      yield { key: id, level: "grave", title: "An exit is blocked", text: alert.text, at: alert.at, actions };
    }
  }
}

function* feeds(about) {
  const { feeds_down, phase, started_at, warm, books, trusted_books } = state.health;
  for (const [name, at] of Object.entries(feeds_down)) {
    const alert = about("feed_down", name);
    const cause = alert?.at >= at ? alert.text : "Strategies read an old value, or none.";
    const [level, title, text] = FEEDS[name] ?? ["warn", `The feed of the ${name} is down`, cause];
    if (now() - at > FEED_GRACE_SECONDS) yield { key: name, level, title, text, at };
  }
  const steady = phase === "running" && warm && now() - started_at > FEED_GRACE_SECONDS;
  if (steady && !feeds_down.market && trusted_books < books / 2) {
    const text = `${format.count(trusted_books)} of ${format.count(books)} are trusted. Nothing is bought in the others.`;
    yield { key: "books", level: "warn", title: "Most order books are out of date", text };
  }
}

function* redemptions() {
  const stuck = all("redemption").filter((job) => job.obstacle);
  for (const [obstacle, jobs] of grouped(stuck, (job) => job.obstacle)) {
    const title = `Winnings are not redeemed in ${format.counted(jobs.length, "market")}`;
    const text = `${format.sentence(obstacle)}.`;
    yield { key: obstacle, level: "warn", title, text, actions: button("Try now", redeem) };
  }
}

function* unseenAlerts(alerts) {
  const fresh = alerts.filter((alert) => unseen(alert) && !TOLD_BY_STATE.has(alert.code));
  for (const [code, [latest, ...earlier]] of grouped(fresh, (alert) => alert.code)) {
    const title = format.spoken(code) + (earlier.length ? ` (${earlier.length + 1} times)` : "");
    const { text, at } = latest;
    yield { key: code, level: GRAVE.has(code) ? "grave" : "warn", title, text, at, actions: dismissal(latest) };
  }
}

const unseen = ({ code, at }) => at > Math.max(view.seen[code] ?? 0, now() - ALERT_SHOWN_SECONDS);

function dismissal({ code, at }) {
  return button("Dismiss", () => {
    const seen = { ...view.seen, [code]: at };
    localStorage.setItem("seen", JSON.stringify(seen));
    choose({ seen });
  });
}

export function attention(list) {
  const [shown, more] = paged("attention", list, 4);
  const item = ({ key, level, title, text, at, actions }) =>
    h("li", { key, class: level }, h("div", h("h3", title, at && ago(at)), h("p", text)), h("div.tools", actions));
  return list.length > 0 && h("section", { id: "attention", "aria-label": "Needs attention" }, h("ul", shown.map(item)), more);
}
