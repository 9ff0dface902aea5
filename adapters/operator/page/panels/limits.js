// How near each limit is.

import { h } from "../base/dom.js";
import * as format from "../base/format.js";
import { meter, panel } from "../base/parts.js";
import { state } from "../engine/state.js";

const NEAR = 0.8;

export function limits() {
  const { limits, exposure, largest_market_exposure, reserved } = state.health;
  const { loss, drawdown, daily_loss } = state.health;
  return panel(
    { id: "limits", title: "Limits", note: `${format.money(reserved)} reserved` },
    h(
      "ul",
      gauge("Exposure", "max_total", exposure, limits.max_total),
      gauge("Largest market", "max_market", largest_market_exposure, limits.max_market),
      gauge("Loss", "max_loss", loss, limits.max_loss, "grave"),
      gauge("Drawdown", "max_drawdown", drawdown, limits.max_drawdown, "grave"),
      limits.max_daily_loss && gauge("Loss today", "max_daily_loss", daily_loss, limits.max_daily_loss, "grave"),
    ),
  );
}

/** A full budget only pauses buying. A loss at its limit sets a halt. */
export function gauge(name, setting, used, limit, whenFull) {
  const amounts = h(
    "span",
    h("b", format.money(Math.max(used, 0))),
    h("span.quiet", ` of ${format.roundMoney(limit)}`),
  );
  return h("li", { title: setting }, h("div", h("span", name), amounts), usage(used / limit, whenFull));
}

/** A bar that shows what part of a limit is used, and changes colour as it fills. */
export const usage = (part, whenFull = "warn") => meter(part, part >= 1 ? whenFull : part >= NEAR && "warn");
