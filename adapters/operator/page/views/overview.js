// The whole account. A wide screen shows all its panels, and a phone those of one tab.

import { h } from "../base/dom.js";
import { phone, route } from "../base/route.js";
import { cash } from "../panels/cash.js";
import { funnel } from "../panels/funnel.js";
import { healthPanel, log } from "../panels/health.js";
import { inputsPanel } from "../panels/inputs.js";
import { markets } from "../panels/ladders.js";
import { limits } from "../panels/limits.js";
import { operations } from "../panels/operations.js";
import { fills, orders } from "../panels/orders.js";
import { outside } from "../panels/outside.js";
import { positions } from "../panels/positions.js";
import { profit } from "../panels/profit.js";
import { strategies } from "../panels/strategies.js";

const under = (tab, panel) => (!phone.matches || route().name === tab) && panel();

export function overview() {
  return [
    h("div.row", under("overview", profit), under("overview", limits)),
    under("overview", strategies),
    h(
      "div.row",
      h("div.column", under("positions", positions), under("orders", orders)),
      under("orders", fills),
    ),
    h("div.row.even", under("positions", outside), under("overview", cash), under("orders", operations)),
    under("markets", markets),
    h("div.row.even", under("health", healthPanel), under("health", inputsPanel), under("health", funnel)),
    under("health", log),
  ];
}
