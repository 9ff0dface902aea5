// Finds things by the words of their names. `pm-engine exit` splits a name into the same words.

import { choose, view } from "../engine/state.js";
import { h } from "./dom.js";

const MONTHS = "january|february|march|april|may|june|july|august|september|october|november|december";
const WORD = /\d+(?:\.\d+)?|[\p{L}_]+/gu;
const DATE = new RegExp(`\\b(?:${MONTHS}) \\d\\d?\\b(?!°)`, "g");
const TEMPERATURE = /(?:(?<![^\s(-])-)?\d+(?:\.\d+)?°/g;
const NEGATIVE = /(?<![^\s(-])-\d+(?:\.\d+)?/g; // the dash of a range, as in 76-77, is no minus sign
const THOUSANDS = /(?<=\d),(?=\d{3}\b)/g;
const SHORTEST_BEGINNING = 3; // so that "no" never finds November
const SHORTEST_ID = 8; // so that no year or price is taken for the start of an id
const MOST_REMEMBERED = 50000;
const remembered = new Map(); // the words of each name, since every redraw searches again

function words(text) {
  if (remembered.size > MOST_REMEMBERED) remembered.clear();
  if (!remembered.has(text)) {
    const plain = text.toLowerCase().replaceAll("−", "-").replace(THOUSANDS, "").replace(/\s+/g, " ");
    remembered.set(text, [DATE, TEMPERATURE, NEGATIVE, WORD].flatMap((pattern) => plain.match(pattern) ?? []));
  }
  return remembered.get(text);
}

export function searchBox(list, placeholder) {
  const oninput = ({ target }) => choose({ search: { ...view.search, [list]: target.value } });
  return h("input", { type: "search", placeholder, "aria-label": placeholder, value: view.search[list], oninput });
}

export const searched = (list) => view.search[list]?.trim().toLowerCase() ?? "";

/**
 * The items whose `label` has every word of the list's search. A word may also be an item's `strategy`.
 * If there are none, the last word may be unfinished, or the search may be an `id` or `token_id` that was pasted.
 */
export function matching(list, items) {
  const search = searched(list);
  if (!search) return items;
  const terms = search.split(/\s+/);
  const wanted = ({ strategy }) => words(terms.filter((term) => term !== strategy?.toLowerCase()).join(" "));
  const unfinished = search.match(new RegExp(`\\p{L}{${SHORTEST_BEGINNING},}$`, "u"))?.[0];
  const has = (item, word) => words(item.label).includes(word);
  const begins = (item, word) => word === unfinished && words(item.label).some((own) => own.startsWith(word));
  const hasId = ({ id, token_id }) => search.length >= SHORTEST_ID && [id, token_id].some((own) => own?.startsWith(search));
  const whole = items.filter((item) => wanted(item).every((word) => has(item, word)));
  if (whole.length) return whole;
  return items.filter((item) => hasId(item) || wanted(item).every((word) => has(item, word) || begins(item, word)));
}
