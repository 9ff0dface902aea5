// Buying and selling by hand. The engine works out the order as the terms are typed, and what it showed is sent.

import { ask } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { checkField, fields, numberField, priceProblem, problem, sizeProblem } from "../base/fields.js";
import * as format from "../base/format.js";
import { button, figure } from "../base/parts.js";
import { post } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { all, state } from "../engine/state.js";
import { exit } from "./exit.js";
import { sendOnce } from "./once.js";
import { question } from "./send.js";
import { howToAllow, trusted } from "./trust.js";

const previewOf = polled(1, (what) => post("preview", { ...what, id: "preview" }));

/** `outcome` has a `token_id`, a `label` and the best `bid` and `ask`, and is asked for at each redraw. */
export function tradeButtons(outcome, position) {
  return [button("Buy", () => buy(outcome)), position && button("Sell", () => sell(outcome, position))];
}

const buy = (outcome) => (trusted() ? order("buy", outcome) : ask("Buying is off", howToAllow("buy"), [], "Close"));

const sell = (outcome, position) =>
  trusted() ? order("sell", outcome) : exit(position, howToAllow("sell at a price of its own choosing"));

async function order(act, outcome) {
  const terms = {};
  const asked = () => ({ act, token_id: outcome().token_id, ...terms });
  const ready = () => !mistake(terms) && (act === "sell" || terms.shares || terms.cash);
  const previewed = () => (ready() ? previewOf(asked()) : {});
  const texts = () => {
    const { answer: preview, error } = previewed();
    const refusal = mistake(terms) || error?.message || preview?.refusal?.detail;
    const far = terms.force_price || (preview?.refusal?.reason === "bad_price" && preview.price > 0);
    return [
      h("b", outcome().label),
      form(act, terms),
      figures(act, outcome(), preview?.refusal ? undefined : preview),
      h(
        "div.notes",
        problem(refusal && format.sentence(refusal.replace(/\.?$/, "."))),
        far && checkField("Force this price", terms, "force_price"),
        act === "sell" && onOffer(outcome()),
        preview?.notes.map((note) => h("p", note)),
      ),
    ];
  };
  const answers = () => {
    const { answer: preview, error } = previewed();
    const disabled = !preview || preview.refusal || error || state.link !== "live";
    return [{ label: format.sentence(act), value: !disabled && asShown(asked(), preview), grave: true, disabled }];
  };
  const agreed = await question(`${format.sentence(act)} this outcome?`, texts, answers);
  if (agreed) await sendOnce(agreed);
}

const mistake = ({ shares, cash, price }) =>
  sizeProblem(shares) || sizeProblem(cash) || priceProblem(price) || (shares && cash && "Give shares or dollars, not both.");

const form = (act, terms) =>
  fields(
    numberField("Shares", terms, "shares", { placeholder: act === "sell" && "All free" }),
    act === "buy" && numberField("Or dollars", terms, "cash"),
    numberField("Limit price", terms, "price", { placeholder: act === "buy" ? "Best ask" : "Best bid" }),
  );

function onOffer({ token_id }) {
  const sells = all("order").filter((order) => order.token_id === token_id && order.side === "SELL");
  const shares = sells.reduce((sum, order) => sum + order.shares - order.filled, 0);
  return shares > 0 && h("p", `${format.shares(shares)} shares are in open sells, and are not free. Cancel those first, or use Exit.`);
}

function figures(act, { bid, ask }, preview) {
  const size = preview && `${format.shares(preview.shares)} at ${format.exactPrice(preview.price)}`;
  return h(
    "dl.terms",
    figure("Bid", format.quote(preview ? preview.quote[0] : bid)),
    figure("Ask", format.quote(preview ? preview.quote[1] : ask)),
    figure("Order", size ?? "–"),
    figure(act === "sell" ? "At least" : "At most", preview ? format.money(preview.cash) : "–"),
    preview?.fee > 0 && figure("Fee, about", format.money(preview.fee)),
  );
}

/** So that a move of the market after the click changes neither price, size nor owner. */
const asShown = (asked, { price, shares, order_type, strategy }) => ({
  ...asked,
  price: price / format.MICRO,
  shares: asked.cash ? undefined : shares / format.MICRO,
  immediate: order_type === "FAK",
  strategy,
});
