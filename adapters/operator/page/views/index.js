// The views, by the name that each has in the URL. `draw` gets what follows the name, as in `#market/ID`, and returns
// what is shown under the cards. A view with a `label` is in the menu.

import { market } from "./market.js";
import { overview } from "./overview.js";
import { settings } from "./settings.js";
import { strategy } from "./strategy.js";

export const VIEWS = {
  overview: { label: "Overview", draw: overview },
  positions: { label: "Positions", draw: overview },
  orders: { label: "Orders", draw: overview },
  markets: { label: "Markets", draw: overview },
  health: { label: "Health", draw: overview },
  settings: { label: "Settings", draw: settings },
  market: { draw: market },
  strategy: { draw: strategy },
};

/** A phone shows the overview in parts, each under a tab. These are the tabs after the first. */
export const isPhoneTab = (name) => name !== "overview" && VIEWS[name]?.draw === overview;
