// Each event's markets, with what we hold and offer in each.

import { grouped, h } from "../base/dom.js";
import * as format from "../base/format.js";
import { button, chip, empty, link, meter, paged, panel, table } from "../base/parts.js";
import { address } from "../base/route.js";
import { matching, searchBox, searched } from "../base/search.js";
import { get } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { all, holdings, isUnknown, state, stillTrades } from "../engine/state.js";
import { explain } from "./explain.js";

const MOST_EVENTS = 24; // the API's limit for one request
const CHIPS_A_ROW = 4;

const events = polled(60, () => get("events"));
const ladders = polled(1, (ids) => get("ladders", ids.map((id) => ["event", id])));

/** The events that the search finds, each with only those of its `market_titles` that it finds. */
function eventsFound(listed) {
  if (!searched("markets")) return [...listed];
  const markets = listed.flatMap((event) =>
    event.market_titles.map((title) => ({ label: `${event.title} · ${title}`, event, title })),
  );
  const byEvent = grouped(matching("markets", markets), ({ event }) => event);
  return [...byEvent].map(([event, found]) => ({ ...event, market_titles: found.map(({ title }) => title) }));
}

function listing() {
  const owned = grouped([...all("position"), ...all("order")], (own) => own.event_id);
  const found = eventsFound(events(state.health.events).latest ?? []);
  found.sort((a, b) => owned.has(b.id) - owned.has(a.id));
  return paged("markets", found, 4, MOST_EVENTS);
}

export function markets() {
  const [shown, more] = listing();
  const described = (shown.length && ladders(shown.map(({ id }) => id)).latest) || [];
  const ours = grouped([...holdings(), ...all("order")], (own) => own.market_id);
  const note = `${format.counted(state.health.events, "event")}, ours first`;
  return panel(
    { id: "markets", title: "Markets", note, tools: searchBox("markets", "Find a market") },
    shown.length
      ? h(
          "div.ladders",
          shown.map((event) => ladder(event, described.find(({ id }) => id === event.id), ours)),
        )
      : empty("No event to show."),
    more,
  );
}

function ladder({ id, title, market_titles }, { slug, markets: listed = [] } = {}, ours) {
  const markets = searched("markets") ? listed.filter((market) => market_titles.includes(market.title)) : listed;
  const href = slug && `https://polymarket.com/event/${encodeURIComponent(slug)}`;
  const owned = markets.map((market) => ours.get(market.id) ?? []);
  const seconds = markets.flatMap((market, n) => owned[n].filter((own) => own.token_id === market.token_ids[1]));
  const side = Number(2 * seconds.length > owned.flat().length); // the prices are those of the side we are on
  const names = new Set(markets.map((market) => market.outcomes[side]));
  const headings = [
    names.size === 1 ? `Prices of ${[...names]}` : ["First side", "Second side"][side],
    "Bid",
    "Ask",
    "Ours",
  ];
  const likeliest = Math.max(...markets.map(chance), markets.length > 1 ? 0.01 : 1);
  const rows = markets.map((market, n) => marketRow(market, side, chance(market) / likeliest, owned[n]));
  return h(
    "article",
    { key: id },
    h("h3", h("a", { href, target: "_blank", rel: "noreferrer", title: "Open on Polymarket" }, title || id)),
    h("div.scroll", table("ladder", headings, rows)),
  );
}

function chance({ quotes: [[bid, ask]], payouts }) {
  return payouts?.[0] ?? (bid != null && ask != null ? (bid + ask) / 2 : (bid ?? 0));
}

function marketRow(market, side, bar, owned) {
  const [bid, ask] = market.quotes[side];
  const winner = market.outcomes[market.payouts?.indexOf(1)];
  const quotes =
    market.state !== "paused" && stillTrades(market.state, bid, ask)
      ? [h("td", format.quote(bid)), h("td", format.quote(ask))]
      : h("td.quiet", { colspan: 2 }, winner ? `${winner} won` : market.payouts ? "split" : market.state);
  const hidden = owned.length - CHIPS_A_ROW;
  return h(
    "tr",
    { key: market.id },
    h(
      "td",
      meter(bar),
      link(market.title, address("market", market.id), { class: "name", title: market.title }),
    ),
    quotes,
    h("td", owned.slice(0, CHIPS_A_ROW).map(ownChip), hidden > 0 && chip(`+${hidden}`)),
  );
}

function ownChip(own) {
  const [name] = format.parts(own.label);
  const [text, kind] = own.side
    ? [
        `${own.side.toLowerCase()} ${format.shares(own.shares - own.filled)} ${name} at\u00a0${format.exactPrice(own.price)}`,
        isUnknown(own) ? "grave" : "resting",
      ]
    : [`${format.shares(own.shares)} ${name}`, "ours"];
  return button(text, () => explain(own.id), {
    key: own.id,
    class: `chip ${kind}`,
    title: own.side ? "Order" : "Held",
  });
}
