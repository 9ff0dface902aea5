// The links to the views: in the top bar, or on a phone as tabs at the foot.

import { h } from "../base/dom.js";
import { link } from "../base/parts.js";
import { address, phone, route } from "../base/route.js";
import { VIEWS, isPhoneTab } from "../views/index.js";

export function menu(concerns) {
  const { name: shown } = route();
  const chosen = isPhoneTab(shown) && !phone.matches ? "overview" : shown;
  const entry = ([name, { label }]) => {
    const badge = name === "overview" && phone.matches && concerns.length > 0 && h("i", { class: concerns[0].level });
    return link([label, badge], address(name), { key: name, "aria-current": name === chosen && "page" });
  };
  const listed = Object.entries(VIEWS).filter(([name, { label }]) => label && (phone.matches || !isPhoneTab(name)));
  return h("nav", { "aria-label": "Views" }, listed.map(entry));
}
