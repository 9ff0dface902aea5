// The pieces that panels share.

import { choose, now, view } from "../engine/state.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { address } from "./route.js";

export function panel({ id, title, note, tools }, ...body) {
  return h(
    "section.panel",
    { key: id, id, "aria-label": title },
    h("header", h("h2", title, note && h("span.note", note)), h("div.tools", tools)),
    body,
  );
}

export const button = (label, onclick, properties) => h("button", { type: "button", onclick, ...properties }, label);
export const link = (label, href, properties) => h("a", { href, ...properties }, label);
export const chip = (text, kind, title) => h("span.chip", { class: kind, title }, text);
export const empty = (text) => h("p.empty", text);
export const gain = (micros) => h("span", { class: format.tone(micros) }, format.profit(micros));
export const ago = (at) => h("time", { title: format.dayAndTime(at) }, `${format.span(now() - at)} ago`);
export const meter = (part, kind) => h("div.meter", { class: kind, "--part": format.percent(part) });
export const figure = (name, ...value) => h("div", h("dt", name), h("dd", value));

/** The engine writes commands and settings between backticks. */
export const withCode = (text) => text.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

/** A record's outcome and market, which leads to the market's view, and the button for the record's own story. */
export function outcome({ label, market_id, token_id }, explain) {
  const [name, question] = format.parts(label);
  const parts = question ? [h("b", name), " ", h("bdi", question)] : h("bdi", label); // a whole market names no outcome
  const onclick = () => choose({ outcome: token_id }); // so that the view opens at this outcome's prices
  const named = link(parts, address("market", market_id), { class: "name", title: label, onclick });
  return h("span.named", named, " ", button("Explain", explain));
}

export const strategyLink = (name) => link(h("bdi", name), address("strategy", name));

export function choices(setting, options) {
  const option = ([value, label]) =>
    button(label, () => choose({ [setting]: value }), { "aria-pressed": String(view[setting] === value) });
  return h("div.choices", options.map(option));
}

/** Only so many rows are drawn, however many there are. Returns them, and the way to more. */
export function paged(list, items, first, most = 200) {
  const limit = view.limits[list] ?? first;
  const more = () => choose({ limits: { ...view.limits, [list]: Math.min(limit * 3, most) } });
  const footer = h(
    "div.more",
    `${format.count(limit)} of ${format.count(items.length)}`,
    limit < most ? button("Show more", more) : ". Search to find the others.",
  );
  return [items.slice(0, limit), items.length > limit && footer];
}

export function table(name, headings, rows) {
  return h(
    "table",
    { class: name },
    h(
      "thead",
      h(
        "tr",
        headings.map((text) => h("th", text)),
      ),
    ),
    h("tbody", rows),
  );
}

/** A phone shows no headings, so each figure carries its own. */
export const cell = (label, ...content) => h("td.figure", { "data-label": label }, content);
