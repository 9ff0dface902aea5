// How each strategy's fetches, streams and feeds stand.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { paged, panel } from "../base/parts.js";
import { now, state } from "../engine/state.js";

const KINDS = { fetch: "fetch", stream: "stream", price: "price feed", wallets: "wallet feed", scores: "score feed" };

const isDown = (input) => input.down_since != null;

/** The inputs of one strategy, or with no name those of all, with any that are down first. It is false if there are none. */
export function inputTable(strategy) {
  const inputs = state.health.inputs.filter((input) => !strategy || input.strategy === strategy);
  inputs.sort((a, b) => isDown(b) - isDown(a));
  const [shown, more] = paged(`inputs ${strategy}`, inputs, 4);
  return inputs.length > 0 && [h("ul.feed.inputs", shown.map((input) => row(input, !strategy))), more];
}

export function inputsPanel() {
  const list = inputTable();
  return list && panel({ id: "inputs", title: "Inputs" }, list);
}

function row(input, withStrategy) {
  const { strategy, name, kind, value_at, errors, last_error } = input;
  const [level, text] = condition(input);
  const facts = [
    withStrategy ? `${strategy}'s ${KINDS[kind]}` : format.sentence(KINDS[kind]),
    value_at != null && `last value ${format.span(now() - value_at)} ago`,
    errors > 0 && format.counted(errors, "error"),
  ];
  return h(
    "li",
    { key: `${strategy} ${name}` },
    h("div", h("b", name), h("span.light", { class: state.link === "live" && level }, text)),
    h("p", facts.filter(Boolean).join(" · ")),
    last_error && h("p", !isDown(input) && "Earlier: ", last_error),
  );
}

function condition({ value_at, down_since }) {
  if (down_since != null) return ["warn", `down for ${format.span(now() - down_since)}`];
  return value_at == null ? [null, "no value yet"] : ["good", "up"];
}
