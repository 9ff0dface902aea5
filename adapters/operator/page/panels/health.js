// The feeds and the log: where to look when nothing trades.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { ago, empty, figure, paged, panel, withCode } from "../base/parts.js";
import { all, now, state } from "../engine/state.js";
import { COUNTS } from "./counts.js";

const HEALTHY_SHARE_OF_BOOKS = 0.9;
const BEHIND_SECONDS = 3;
const FEEDS = {
  market: "Order books",
  user: "Our orders and fills",
  rtds: "Trades for stops",
  price: "Price",
  wallets: "Followed wallets",
  scores: "Scores",
};
let earlier = null; // the last two health snapshots, for the rate of frames
let latest = null;

export function healthPanel() {
  const { health, seed } = state;
  const { books, trusted_books, feeds_down, account_known, counts, timings, quotes, rate_tier } = health;
  const light = (level, text) => h("span.light", { class: state.link === "live" && level }, text);
  const down = Object.entries(feeds_down).map(([name, at]) =>
    figure(name.replace(/^\w+/, (feed) => FEEDS[feed]), light("grave", `down for ${format.span(now() - at)}`)),
  );
  const trusted = `${format.count(trusted_books)} of ${format.count(books)}`;
  const counted = Object.keys(COUNTS).filter((name) => counts[name]);
  return panel(
    { id: "health", title: "Health", note: `up ${format.span(health.at - health.started_at)}` },
    h(
      "dl.facts",
      figure("Venue", seed.venue),
      down.length ? down : figure("Feeds", light("good", "none is down")),
      figure("Trusted books", light(books && trusted_books >= HEALTHY_SHARE_OF_BOOKS * books ? "good" : "warn", trusted)),
      seed.mode === "live" &&
        figure("Account", account_known ? light("good", "up to date") : light("warn", "not known")),
      quotes.wanted > 0 && [
        figure("Quotes resting", `${format.count(quotes.resting)} of ${format.count(quotes.wanted)}`),
        figure("Oldest quote waiting", light(quotes.oldest_wait < BEHIND_SECONDS ? "good" : "warn", `${quotes.oldest_wait} s`)),
        figure("Rate tier", `${rate_tier.name}, ${rate_tier.order_rate} orders a second`),
      ],
      figure("Market messages", frames(health)),
      counts.discovery_passes > 0 && figure("Last scan for markets", ago(health.listings_read_at)),
      figure("A write to the store", timing(timings.commit)),
      figure("Venue's reply", timing(timings.to_reply)),
      counted.map((name) => figure(COUNTS[name], format.count(counts[name]))),
    ),
  );
}

function frames(health) {
  if (health !== latest) [earlier, latest] = [latest?.started_at === health.started_at ? latest : null, health];
  const rate = earlier && (health.counts.frames - earlier.counts.frames) / (health.at - earlier.at);
  return Number.isFinite(rate) ? `${format.count(rate)} a second` : "–";
}

function timing({ counts, total, worst }) {
  const times = counts.reduce((sum, count) => sum + count);
  return times ? `${((total / times) * 1000).toFixed(1)} ms, worst ${(worst * 1000).toFixed(1)} ms` : "–";
}

export function log() {
  const [shown, more] = paged(
    "log",
    [...all("alert"), ...all("act")].sort((a, b) => b.at - a.at),
    4,
  );
  const item = ({ code, text, who, what, result, at }) =>
    h("li", h("div", h("b", code ? (state.seed.alert_titles[code] ?? format.spoken(code)) : `${who}: ${withShortTokens(what)}`), ago(at)), h("p", withCode(text ?? result)));
  return panel(
    { id: "log", title: "Alerts and acts" },
    shown.length ? h("ul.feed", shown.map(item)) : empty("None so far."),
    more,
  );
}

/** A token id has some 77 digits. The act's result names the outcome. */
const withShortTokens = (text) => text.replace(/\b(\d{8})\d{12,}\b/g, "$1…");
