// The story of an order, position or market, in a dialog.

import { ask } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { get } from "../engine/api.js";
import { redraw } from "../engine/state.js";

export async function explain(subject) {
  let body = h("p.quiet", "Reading…");
  ask("Explain", () => body, [], "Close");
  const { lines } = await get("explain", { subject }).catch(({ message }) => ({ lines: [`No answer: ${message}`] }));
  body = [h("div.explanation", lines.filter(Boolean).map(line)), h("p.quiet", "Times are UTC.")];
  redraw();
}

/** The lines are those of `pm-engine explain`: a heading, or an indented step that may begin with its time. */
function line(text) {
  const [, indent, day, time, words] = text.match(/^( *)(?:(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d)  )?(.*)$/s);
  return indent ? h("p", h("time", time, day && h("small", day)), h("span", words)) : h("h3", text);
}
