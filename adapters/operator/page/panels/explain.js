// The story of an order, an operation, a position or a market, in a dialog. Each id and name in it leads on.

import { ask, closeDialog } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { button, link } from "../base/parts.js";
import { address } from "../base/route.js";
import { get } from "../engine/api.js";
import { redraw } from "../engine/state.js";

const HAS_VIEW = new Set(["market", "strategy"]);

/** `earlier` are the subjects through which the reader came here. */
export async function explain(subject, earlier = []) {
  let body = h("p.quiet", "Reading…");
  const back = earlier.length > 0 && button("Back", () => explain(earlier.at(-1), earlier.slice(0, -1)));
  ask("Explain", () => [back && h("p", back), body], [], "Close");
  const follow = (id) => explain(id, [...earlier, subject]);
  try {
    const { found, story } = await get("explain", { subject });
    const lines = story.map((each) => line(each, (part) => piece(part, found, follow)));
    body = h("div.explanation", lines);
  } catch ({ message }) {
    body = h("p", `No answer: ${message}`);
  }
  redraw();
}

function line({ style, at, parts }, pieceOf) {
  const words = parts.map(pieceOf);
  if (style === "heading" || style === "text") return h(style === "heading" ? "h3" : "p", words);
  return h(`p.${style}`, at != null && h("time", format.clock(at), h("small", format.day(at))), h("span", words));
}

/** A name opens its view, unless it is one of several matches. All else goes on to its own story. */
function piece(part, found, follow) {
  if (typeof part === "string") return part;
  const { kind, id, text } = part;
  const onclick = (event) => (event.preventDefault(), follow(id));
  if (found && HAS_VIEW.has(kind)) return link(h("bdi", text), address(kind, id), { onclick: closeDialog });
  return link(h("bdi", text), "", { onclick });
}
