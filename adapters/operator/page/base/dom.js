// Views describe elements, and `patch` changes only what differs. So a button stays under the finger, and focus and
// selections last, while the figures around them move. Strings become text nodes: nothing here parses markup.

const SVG = new Set(["svg", "path"]);

/** `h("td.money.gain", { title }, ...children)`. The properties are optional, and empty children are left out. */
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const given = rest[0]?.constructor === Object && !rest[0].tag ? rest.shift() : {};
  const { key, ...properties } = given;
  properties.class = [...classes, given.class].filter(Boolean).join(" ") || null;
  return { tag, key, properties, children: rest };
}

/**
 * An element whose content a library draws. `mount(node)` is called once it is in the page, and returns
 * `{ update(data), destroy() }`. `update` gets `data` at every redraw. A new `key` among the properties mounts anew.
 */
export const hosted = (properties, mount, data) => ({ ...h("hosted-content", properties), guest: { mount, data } });

class HostedContent extends HTMLElement {
  connectedCallback() {
    this.mounted = this.guest.mount(this);
    this.mounted.update(this.guest.data);
  }

  disconnectedCallback() {
    this.mounted.destroy();
    this.mounted = null;
  }

  show(guest) {
    this.guest = guest;
    this.mounted?.update(guest.data);
  }
}
customElements.define("hosted-content", HostedContent);

export function patch(parent, ...content) {
  const views = content.flat(Infinity).filter((view) => view?.tag || (typeof view === "string" && view));
  const spare = grouped(parent.childNodes, (node) => node.identity);
  const nodes = views.map((view) => update(spare.get(identity(view))?.shift() ?? create(view), view));
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, place) => {
    if (parent.childNodes[place] !== node) parent.insertBefore(node, parent.childNodes[place] ?? null);
  });
}

export function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

const identity = (view) => (view.tag ? `${view.tag} ${view.key ?? ""}` : "text");

function create(view) {
  const space = SVG.has(view.tag) ? "http://www.w3.org/2000/svg" : "http://www.w3.org/1999/xhtml";
  const node = view.tag ? document.createElementNS(space, view.tag) : document.createTextNode("");
  return Object.assign(node, { identity: identity(view), shown: {} });
}

function update(node, view) {
  if (!view.tag) {
    if (node.textContent !== view) node.textContent = view;
    return node;
  }
  for (const name in { ...node.shown, ...view.properties }) {
    const value = view.properties[name];
    if (value === node.shown[name]) continue;
    if (name.startsWith("on")) node[name] = value;
    else if (name.startsWith("--")) node.style.setProperty(name, value ?? "");
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  node.shown = view.properties;
  if (view.guest) node.show(view.guest);
  else patch(node, view.children);
  return node;
}
