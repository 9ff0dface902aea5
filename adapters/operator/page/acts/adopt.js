// Giving the wallet's outside shares to a strategy, on the terms that the engine offers.

import { h } from "../base/dom.js";
import { fields, numberField, problem, selectField } from "../base/fields.js";
import * as format from "../base/format.js";
import { post } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { all, holdings, state } from "../engine/state.js";
import { runs } from "./pause.js";
import { question, send } from "./send.js";

const EFFECT = "The strategy may sell them at once. They count against the limits, and losses count from now.";

const offersFor = polled(60, (what) => post("offers", what)); // each is a reading of the whole wallet

/** `position` is a token id, or "all". */
export async function adopt(position) {
  const names = state.health.strategies.filter(({ diagnosis }) => runs(diagnosis.standing)).map(({ name }) => name);
  const owner = [...holdings(), ...all("order")].find(({ token_id }) => token_id === position)?.strategy;
  names.sort((a, b) => (b === owner) - (a === owner)); // only a strategy that is in the outcome already can take them
  const terms = names.length > 1 ? { strategy: names[0] } : {};
  const asked = () => ({ act: "adopt", position, ...terms });
  const mistake = () => terms.price !== undefined && !(terms.price >= 0 && terms.price <= 1);
  const offered = () => (mistake() ? { error: { message: "a share costs from 0 to 1" } } : offersFor(asked()));
  const texts = () => {
    const { answer, error } = offered();
    return [
      fields(
        names.length > 1 && selectField("Strategy", terms, "strategy", names.map((name) => [name, name])),
        position !== "all" &&
          numberField("Cost of a share", terms, "price", { event: "onchange", placeholder: "As paid" }),
      ),
      error ? problem(format.sentence(`${error.message}.`)) : answer ? list(answer.offers) : "Reading the wallet…",
      EFFECT,
    ];
  };
  const answers = () => {
    const { answer, error } = offered();
    const disabled = error || !answer?.offers.some((offer) => !offer.obstacle);
    return [{ label: "Adopt", value: answer?.confirm, disabled }];
  };
  const confirm = await question("Adopt these shares?", texts, answers);
  if (confirm) await send({ ...asked(), confirm }); // which the engine refuses if the terms are not those shown
}

const list = (offers) => (offers.length ? h("ul.offers", offers.map(offer)) : "There is nothing to adopt: they have lost, or are gone.");

function offer({ token_id, label, shares, strategy, cost, basis, mark, obstacle }) {
  const terms = `To ${strategy}, at a cost of ${format.money(cost)}. Worth about ${format.money((shares * mark) / format.MICRO)}.`;
  return h(
    "li",
    { key: token_id },
    h("b", `${format.shares(shares)} ${label}`),
    obstacle ? problem(`Not now: ${obstacle}.`) : [h("p", terms), h("small", `That is ${basis}, fees included.`)],
  );
}
