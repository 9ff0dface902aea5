// The limits and each strategy's parameters, as they are in force, with a field to change each.

import { edit, reload, restart } from "../acts/settings.js";
import { howToAllow, trusted } from "../acts/trust.js";
import { grouped, h } from "../base/dom.js";
import * as format from "../base/format.js";
import { ago, button, empty, panel } from "../base/parts.js";
import { get } from "../engine/api.js";
import { polled } from "../engine/polled.js";
import { redraw } from "../engine/state.js";

const fetched = polled(3, () => Promise.all([get("settings"), get("run")]));
const drafts = new Map(); // by a setting's id, what has been typed for it. They are kept until applied or discarded
let version = 0; // a new one fetches the settings at once, and fills every field anew

/** `chosen` is the name of a strategy to show first, unfolded. */
export function settings(chosen) {
  const { latest, error } = fetched(version);
  if (!latest) return empty(error ? format.sentence(error.message) : "Loading…");
  const [file, run] = latest;
  const groups = grouped(file.settings, ({ strategy }) => strategy);
  const changed = file.settings.filter(isChanged);
  const strategies = [...groups].filter(([name]) => name !== null);
  const [first, others] = [true, false].map((wanted) => strategies.filter(([name]) => (name === chosen) === wanted));
  return h(
    "div.settings",
    filePanel(file, run),
    first.map(([name, own]) => strategyPanel(name, own, true)),
    panel({ id: "limit-settings", title: "Limits", note: "in dollars" }, h("ul", groups.get(null).map(row))),
    others.map(([name, own]) => strategyPanel(name, own, strategies.length === 1)),
    changed.length > 0 && changesBar(changed),
  );
}

const isChanged = ({ id, value }) => drafts.has(id) && drafts.get(id) !== (value ?? "");

function refresh() {
  version += 1;
  redraw();
}

function filePanel({ path, obstacle, waiting }, run) {
  const tools = [
    button("Reload", () => reload().then(refresh)),
    button("Restart", () => restart(run.positions_left).then(refresh), {
      disabled: !run.can_restart,
      title: !run.can_restart && "Only an engine that “pm-engine run” started can restart.",
    }),
  ];
  return panel(
    { id: "settings-file", title: "Settings", tools },
    h(
      "div.notes",
      h("p.quiet", "The engine started ", ago(run.started_at), ", from ", h("code", path)),
      run.positions_left !== null && h("p", `Drain is set after ${format.counted(run.positions_left, "more position")}.`),
      obstacle && h("p.warn", { role: "status" }, `Nothing can be edited here now. ${obstacle}`),
      waiting.length > 0 && h("p.warn", `The file's changes to ${waiting.join(", ")} wait for a restart.`),
      !trusted() && howToAllow("raise or remove a limit, or change a parameter"),
    ),
  );
}

function strategyPanel(name, own, isOpen) {
  const set = own.filter(({ value, secret }) => value !== null && !secret);
  const note = set.map(({ name, value }) => `${name} ${value}`).join(" · ") || "all defaults";
  return h(
    "details.panel",
    { key: name, open: isOpen, "aria-label": name },
    h("summary", h("h2", name, h("span.note", note))),
    h("ul", own.map(row)),
  );
}

function row(setting) {
  const { id, name, meaning, value, secret } = setting;
  const was = isChanged(setting) && h("small", `Now ${value ?? setting.default ?? "none"}`);
  return h(
    "li",
    { key: id, class: isChanged(setting) && "changed" },
    h("label", { for: `setting ${id}` }, h("code", name), meaning && h("small", format.sentence(meaning))),
    h("div", secret ? h("small", "Hidden, as it may be a secret") : field(setting), was),
  );
}

/** An empty field leaves the setting out of the file, so that its default holds. */
function field({ id, is_limit, value, choices, default: fallback }) {
  const text = drafts.get(id) ?? value ?? "";
  const unset = fallback === null ? "None" : `${fallback} (default)`;
  const common = {
    key: `${version} ${value}`, // a browser ignores a new value for a field that has been typed in
    id: `setting ${id}`,
    disabled: !is_limit && !trusted(),
    oninput: ({ target }) => (drafts.set(id, target.value.trim()), redraw()),
  };
  if (choices.length === 0) {
    const keyboard = { inputmode: is_limit && "decimal", autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
    return h("input", { ...common, ...keyboard, value: text, placeholder: unset });
  }
  const option = (choice) => h("option", { value: choice, selected: choice === text }, choice || unset);
  return h("select", common, [...new Set(["", ...choices, text])].map(option));
}

function changesBar(changed) {
  const changes = Object.fromEntries(changed.map(({ id }) => [id, drafts.get(id) || null]));
  const discard = () => (drafts.clear(), refresh());
  const review = async () => (await edit(changes)) && discard();
  return h(
    "div.changes",
    h("b", `${format.counted(changed.length, "change")} not applied`),
    h("div.tools", button("Discard", discard), button("Review", review, { class: "solid" })),
  );
}
