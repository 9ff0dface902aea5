// The fields of a dialog. Each writes what was entered into `terms[name]`, and the dialog is drawn again from there.

import { redraw } from "../engine/state.js";
import { h } from "./dom.js";

export const fields = (...content) => h("div.fields", content);

/** An empty field is `undefined`, and text that is no number is NaN, so that a typo never means "all" or "any". */
export function numberField(label, terms, name, { event = "oninput", ...properties } = {}) {
  function enter({ target }) {
    terms[name] = target.value || target.validity.badInput ? target.valueAsNumber : undefined;
    redraw();
  }
  const input = h("input", { type: "number", inputmode: "decimal", step: "any", min: 0, [event]: enter, ...properties });
  return h("label", { key: name }, h("small", label), input);
}

/** `options` are pairs of a value and its words. */
export function selectField(label, terms, name, options) {
  const onchange = ({ target }) => ((terms[name] = target.value || undefined), redraw());
  const option = ([value, words]) => h("option", { value }, words);
  return h("label", { key: name }, h("small", label), h("select", { onchange }, options.map(option)));
}

export function checkField(label, terms, name) {
  const onchange = ({ target }) => ((terms[name] = target.checked), redraw());
  return h("label.check", { key: name }, h("input", { type: "checkbox", onchange }), label);
}

export const problem = (text) => text && h("p.problem", { role: "alert" }, text);

/** What is wrong with a size or a price that may be left out, if anything is. */
export const sizeProblem = (size) => size !== undefined && !(size >= 0.01) && "A size is a number, from 0.01 up.";
export const priceProblem = (price) =>
  price !== undefined && !(price >= 0.0001 && price < 1) && "A price is above 0 and below 1: 35 cents is 0.35.";
