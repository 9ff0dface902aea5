// One market: its price over time, its book, what we hold and have done there, and its rules.

import { tradeButtons } from "../acts/order.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { button, chip, empty, figure, gain, link, paged, panel, strategyLink, table } from "../base/parts.js";
import { get } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { all, choose, holdings, isOpen, view } from "../engine/state.js";
import { book } from "../panels/book.js";
import { explain } from "../panels/explain.js";
import { fillList, orderTable } from "../panels/orders.js";
import { positionTable } from "../panels/positions.js";
import { priceChart, spanFor } from "../panels/price-chart.js";

const STATES = { open: "good", paused: "warn", proposed: "warn", disputed: "warn" };

const described = polled(1, (id) => get("market", { id }));
const recorded = polled(2, async (id, seconds) => ({ id, ...(await get("market/activity", { id, seconds })) }));
let lastActivity = null;

export function market(id = "") {
  const { answer: market, error } = described(id);
  if (!market) return empty(error ? format.sentence(`${error.message}.`) : "Reading…");
  const ours = (records) => records.filter((record) => record.market_id === market.id);
  const [held, open] = [ours(holdings()), ours(all("order"))];
  const activity = activityOf(market.id);
  if (!activity) return heading(market);
  const side = sideShown(market, [...held, ...open, ...activity.fills.toReversed(), ...activity.notes]);
  return [
    heading(market),
    h(
      "div.row",
      h("div.column", priceChart({ market, side, activity }), position(held, activity), orders(open, activity)),
      h("div.column", outcomes(market, side), book(market, side, open), fills(activity), notes(market, activity.notes)),
    ),
    rules(market),
  ];
}

/** The last answer decides the span of the next, and stands until that has come. */
function activityOf(id) {
  const own = (activity) => (activity?.id === id ? activity : null);
  lastActivity = own(recorded(id, spanFor(own(lastActivity))).latest);
  return lastActivity;
}

/** The outcome of the first of our records. It then stays until the reader chooses the other. */
function sideShown({ outcomes }, records) {
  const sideOf = (token) => outcomes.findIndex((outcome) => outcome.token_id === token);
  const side = [view.outcome, ...records.map((record) => record.token_id)].map(sideOf).find((side) => side >= 0) ?? 0;
  view.outcome = outcomes[side].token_id;
  return side;
}

function heading(market) {
  const { id, question, state, event, followers, rank, ranked, why_unranked, ends_at } = market;
  const href = event.slug && `https://polymarket.com/event/${encodeURIComponent(event.slug)}`;
  const strategies = followers.map((name, place) => [place > 0 && ", ", strategyLink(name)]);
  return h(
    "section.panel.market",
    h(
      "header",
      h("h2", h("bdi", question), " ", chip(result(market) ?? format.sentence(state), STATES[state])),
      h(
        "div.tools",
        button("Explain", () => explain(id)),
      ),
    ),
    h(
      "dl.totals",
      event.title &&
        figure(
          "Event",
          link(event.title === question ? "On Polymarket" : event.title, href, {
            target: "_blank",
            rel: "noreferrer",
            title: "Open on Polymarket",
          }),
        ),
      figure("Rank", rank ? `${rank} of ${ranked}` : h("span.quiet", { title: why_unranked }, "None")),
      ends_at && figure("Ends", format.dayAndTime(ends_at)),
      figure("Followed by", strategies.length ? strategies : h("span.quiet", "No strategy")),
    ),
  );
}

function result({ payouts, outcomes }) {
  if (!payouts) return null;
  return payouts.includes(1) ? `${outcomes[payouts.indexOf(1)].name} won` : "Split";
}

function outcomes(market, side) {
  const row = ({ token_id, name, book }, place) =>
    h(
      "tr",
      { key: token_id },
      h(
        "td",
        button(h("bdi", name), () => choose({ outcome: token_id }), { "aria-pressed": String(place === side) }),
      ),
      market.payouts
        ? h("td", { colspan: 2 }, `Pays ${format.money(market.payouts[place] * format.MICRO)}`)
        : [h("td", format.quote(book?.bids[0]?.[0])), h("td", format.quote(book?.asks[0]?.[0]))],
      h("td.trade", market.state !== "closed" && !market.payouts && tradeButtons(() => quoted(market.id, place), holdingOf(token_id))),
    );
  return panel(
    { id: "outcomes", title: "Outcomes" },
    table("compact", ["", "Bid", "Ask", ""], market.outcomes.map(row)),
  );
}

const holdingOf = (token_id) => holdings().find((position) => position.token_id === token_id);

/** One of the market's outcomes as it now stands, for a dialog. */
function quoted(id, place) {
  const { question, outcomes } = described(id).latest;
  const { token_id, name, book } = outcomes[place];
  return { token_id, label: `${name} · ${question}`, bid: book?.bids[0]?.[0], ask: book?.asks[0]?.[0] };
}

function position(held, { positions }) {
  const realized = positions.reduce((sum, each) => sum + each.realized, 0);
  const tools = positions.length > 0 && h("small", gain(realized), " realized here");
  return panel(
    { id: "positions", title: "Position", tools },
    held.length ? positionTable(held) : empty("Nothing is held."),
  );
}

/** The open ones come from the stream, which is ahead of what is polled. */
function orders(open, activity) {
  const openIds = new Set(open.map((order) => order.id));
  const finished = activity.orders.filter((order) => !isOpen(order) && !openIds.has(order.id));
  const [shown, more] = paged("market orders", [...open, ...finished.toReversed()], 6);
  return panel(
    { id: "orders", title: "Orders", note: `${format.count(open.length)} open` },
    shown.length ? orderTable(shown) : empty("None."),
    more,
  );
}

function fills({ fills, disposals }) {
  const [shown, more] = paged(
    "market fills",
    [...fills, ...disposals].sort((a, b) => b.at - a.at),
    5,
  );
  return panel(
    { id: "fills", title: "Fills", note: "and payouts" },
    shown.length ? fillList(shown) : empty("None."),
    more,
  );
}

function notes({ outcomes }, noted) {
  const fact = ({ strategy, token_id, name, points, text }) => {
    const outcome = outcomes.find((each) => each.token_id === token_id);
    const value = text ?? points.at(-1)[1]?.toLocaleString("en-US", { maximumSignificantDigits: 8 }) ?? "–";
    return figure([name, " ", h("small", strategy, outcome && ` on ${outcome.name}`)], value);
  };
  return noted.length > 0 && panel({ id: "notes", title: "Notes", note: "the latest" }, h("dl.facts", noted.map(fact)));
}

function rules({ has_listing, rules, tick, min_size, fee_rate, volume_24h, liquidity, rewards }) {
  const title = { id: "rules", title: "Rules" };
  if (!has_listing)
    return panel(title, empty("Its rules were not kept, as it is no longer listed and we had no order in its event."));
  const dollars = (amount) => format.roundMoney(Math.round(amount) * format.MICRO);
  return panel(
    title,
    h("p.rules", rules || "The venue gives none."),
    h(
      "dl.totals",
      figure("Tick", format.quote(tick)),
      figure("Least order", `${format.count(min_size)} shares`),
      figure("Fee rate", String(fee_rate)),
      volume_24h > 0 && figure("Traded in 24 h", dollars(volume_24h)),
      liquidity > 0 && figure("Liquidity", dollars(liquidity)),
      rewards.daily_rate > 0 && figure("Rewards a day", dollars(rewards.daily_rate)),
    ),
  );
}
