// The page of a source, a target, a route or a tenant: a form where it may be changed, and its settings where not.

import { addressOf, go, path } from "./address.js";
import { Problem, get, send } from "./api.js";
import { badge } from "./badges.js";
import { dangerous } from "./dialog.js";
import { element } from "./dom.js";
import { asText, valueAt } from "./fields.js";
import { form } from "./form.js";
import { time } from "./format.js";
import { card, code, facts, nothing, toast } from "./parts.js";
import { who } from "./people.js";

/**
 * @typedef {object} Editing
 * @property {string} noun
 * @property {string} collection Its list in the API.
 * @property {Configured} [object] None for a new one.
 * @property {Settings} values
 * @property {Field[]} fields
 * @property {boolean} mayChange
 * @property {string} deleting What deleting it does.
 * @property {Query} [query] For the address that it has once saved.
 * @property {(values: Settings) => void} [changed]
 */

/** @type {Field} */
export const ENABLED = { name: "enabled", label: "Enabled", kind: "check" };

/** @type {Field[]} */
export const RETENTION = [
  { name: "retention.payloads", label: "Keep payloads for", placeholder: "30d, or forever", section: "Retention" },
  { name: "retention.unresolved", label: "Keep failed and unknown ones for", placeholder: "90d", section: "Retention" },
];

/** @param {Configured} object */
export function provenance({ state, origin, changed }) {
  const how = origin === "file" ? " Declared in the file, " : [" Saved by ", who(changed.by), ", "];
  return [badge(state), how, time(changed.at)];
}

/** @param {Editing} editing */
export function editor({ noun, collection, object, values, fields, mayChange, deleting, query, changed }) {
  const remove = async () => {
    await send("DELETE", collection + path`/${values.id}`);
    history.replaceState(null, "", addressOf(`/${noun}s`, noun === "tenant" ? { tenant: null } : {}));
  };
  const isDeclared = object?.origin === "file";
  const mayDelete = object && mayChange && (!isDeclared || object.state === "left_the_file");
  const deleter = mayDelete && dangerous("Delete", `the ${noun} ${object.id}`, deleting, remove);
  if (!mayChange || isDeclared) {
    const why = isDeclared && nothing("To change it, edit the configuration file and send the gateway SIGHUP.");
    return card("Settings", [settingsOf(values, fields), why], deleter);
  }
  /** @param {Settings} settings */
  const submit = async (settings) => {
    const url = collection + path`/${settings.id}`;
    if (!object) await refuseIfTaken(url, `there is a ${noun} called ${settings.id} already`);
    await send("PUT", url, Object.fromEntries(Object.entries(settings).filter(([name]) => !name.startsWith("$"))));
    toast(`Saved the ${noun} ${settings.id}.`);
    go(addressOf(path`/${`${noun}s`}/${settings.id}`, query));
  };
  /** @type {Field[]} */
  const name = object
    ? []
    : [{ name: "id", label: "Name", required: true, hint: "Lower case. It cannot be changed later." }];
  return card(
    "Settings",
    form({ fields: [...name, ...fields], values, action: "Save", submit, changed, beside: deleter }),
  );
}

/** A PUT would replace what has the name. @param {string} url @param {string} detail */
async function refuseIfTaken(url, detail) {
  try {
    await get(url);
  } catch (error) {
    if (error instanceof Problem && error.code === "not_found") return;
    throw error;
  }
  throw new Problem({ code: "taken", detail });
}

/** @param {Settings} values @param {Field[]} fields */
function settingsOf(values, fields) {
  /** @param {Field} field */
  const shown = ({ name }) => {
    const value = valueAt(values, name);
    if (typeof value === "boolean") return value ? "yes" : "no";
    const text = Array.isArray(value) ? value.map(asText).join(", ") : asText(value);
    return text && element("span", "as-written", code(text));
  };
  return facts(fields.filter((field) => field.when?.(values) !== false).map((field) => [field.label, shown(field)]));
}
