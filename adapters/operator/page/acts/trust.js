// Whether this link may buy, name a sale's price and change the settings. The engine decides; the page only says so.

import { h } from "../base/dom.js";
import { state } from "../engine/state.js";

export const trusted = () => state.seed.trusted;

/** Says how to allow what the link may not do. `action` completes "This link may not ...". */
export const howToAllow = (action) =>
  h(
    "p.quiet",
    `This link may not ${action}. To allow it, set `,
    h("code", "trust_link = true"),
    " under ",
    h("code", "[operator]"),
    " in the settings file, and restart the engine.",
  );
