// Reloading, restarting and editing the settings.

import { ask, pending, tell } from "../base/dialogs.js";
import { h } from "../base/dom.js";
import { fields, numberField, problem } from "../base/fields.js";
import * as format from "../base/format.js";
import { get, post } from "../engine/api.js";
import { state } from "../engine/state.js";
import { answered, failed, question } from "./send.js";

const RETURN_SECONDS = 180; // for which the page waits for a restarted engine to trade
const POLL_MS = 500;

/** Resolves to the engine's answer, or to nothing once it has shown why there is none. */
const request = (path, body, note = "Asking the engine…") =>
  pending(note, post(path, body)).catch(failed);

export async function reload() {
  const texts = [
    "The limits, budgets and parameters in the settings file apply at once. Other changes wait for a restart.",
    "A file with a mistake changes nothing.",
  ];
  const act = (await question("Reload the settings?", texts, [{ label: "Reload" }])) && (await request("reload"));
  if (act) answered(act);
}

/** `positionsLeft` is what the present position limit still allows, or null. */
export async function restart(positionsLeft) {
  const terms = {};
  const isBad = () => terms.limit !== undefined && !(Number.isSafeInteger(terms.limit) && terms.limit > 0);
  const input = { inputmode: "numeric", step: 1, min: 1, placeholder: String(positionsLeft ?? "No limit") };
  const texts = () => [
    "The settings and strategy files are checked first. If they have a mistake, the engine goes on as it is.",
    "Otherwise it cancels its orders, as at a shutdown, and starts again. Positions and halts are kept, but no stop sells meanwhile.",
    fields(numberField("Set Drain after this many new positions", terms, "limit", input)),
    problem(isBad() && "A position limit is a whole number, from 1 up."),
  ];
  const answers = () => [{ label: "Restart", grave: true, disabled: isBad() }];
  if (!(await question("Restart the engine?", texts, answers))) return;
  const oldRun = state.health.started_at;
  const act = await request("restart", { position_limit: terms.limit }, "Checking the files…");
  if (!act) return;
  if (!act.done) return answered(act);
  const back = await pending("Restarting…", returnOf(oldRun));
  if (back) return tell(back.result);
  ask("The engine is not back yet", h("p", "See its log, and “pm-engine status” on its machine."), [], "Close");
}

async function returnOf(oldRun) {
  for (const end = Date.now() + RETURN_SECONDS * 1000; Date.now() < end;) {
    const run = await get("run").catch(() => null); // the old process cuts its connections as it ends
    if (run?.restarted && run.started_at !== oldRun) return run.restarted;
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

/** Has the engine check the changes, shows what they would do, and makes them if agreed. Resolves to whether it did. */
export async function edit(changes) {
  const preview = await request("settings/preview", { changes }, "Checking the changes…");
  if (!preview) return false;
  const { differences, confirm } = preview;
  const texts = () => [
    h("ul.differences", differences.map(difference)),
    differences.map(passedLimit),
    differences.some(({ id }) => id.includes("/params/")) &&
      "A strategy with new parameters is started again with them. Its orders, positions and stored state stay.",
    "The changes are written to the settings file, and apply at once.",
  ].flat();
  const title = `Change ${format.counted(differences.length, "setting")}?`;
  const act = (await question(title, texts, [{ label: "Apply" }])) && (await request("settings/edit", { changes, confirm }));
  if (act) answered(act);
  return Boolean(act?.done);
}

const difference = (change) => h("li", h("b", change.label), h("span", h("del", change.old), " → ", h("ins", change.new)));

/** A warning, if the loss that a limit counts has already reached its new value. */
function passedLimit(change) {
  const { loss, drawdown, daily_loss } = state.health;
  const counted = { max_loss: loss, max_drawdown: drawdown, max_daily_loss: daily_loss }[change.id];
  return (
    counted >= Number(change.new) * format.MICRO &&
    h("p.loss", `${change.label} counts ${format.money(counted)} already, so this will stop all buying.`)
  );
}
