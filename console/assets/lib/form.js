// Forms made from lists of fields.

import { go, hereWith } from "./address.js";
import { element, fill } from "./dom.js";
import { labelled, setValue, valueAt } from "./fields.js";
import { messageOf } from "./format.js";
import { notice } from "./parts.js";

/**
 * @typedef {object} Plan
 * @property {Field[]} fields
 * @property {Settings} [values] Those that have no field are submitted as they are.
 * @property {string} action
 * @property {boolean} [isDangerous]
 * @property {(values: Settings) => unknown} submit
 * @property {(values: Settings) => void} [changed]
 * @property {Child} [beside] More for the row of the button.
 */

/** @param {Plan} plan */
export function form({ fields, values = {}, action, isDangerous, submit, changed, beside }) {
  const controls = fields.map((field) => labelled(field, valueAt(values, field.name)));
  const read = () => {
    /** @type {Settings} */
    const result = {};
    const shown = controls.filter(({ row }) => !row.hidden);
    for (const [name, value] of Object.entries(values))
      result[name] = value?.constructor === Object ? { ...value } : value;
    for (const { field } of controls) setValue(result, field.name, undefined);
    for (const { field, read } of shown) setValue(result, field.name, read());
    return result;
  };
  /** A folded section hides nothing that is set. @param {(typeof controls)[0]} control */
  const isSet = ({ read }) => [read()].flat().some(Boolean);
  const sections = [...Map.groupBy(controls, ({ field }) => field.section)].map(([title, own]) => {
    const rows = element(
      "div",
      "fields",
      own.map(({ row }) => row),
    );
    return {
      own,
      box: title ? element("details", { open: own.some(isSet) }, element("summary", {}, title), rows) : rows,
    };
  });
  const arrange = () => {
    const steering = Object.fromEntries(controls.map(({ field, read }) => [field.name, read()]));
    for (const { field, row, input } of controls) {
      row.hidden = field.when?.({ ...values, ...steering }) === false;
      input.toggleAttribute("disabled", row.hidden);
    }
    for (const { own, box } of sections) box.hidden = own.every(({ row }) => row.hidden);
  };
  const [trouble, submitter] = [element("div"), element("button", isDangerous ? "danger solid" : "primary", action)];
  /** @param {Event} event */
  const send = async (event) => {
    event.preventDefault();
    if (submitter.ariaBusy) return;
    submitter.ariaBusy = "true";
    fill(trouble, null);
    try {
      await submit(read());
    } catch (error) {
      fill(trouble, notice("bad", messageOf(error)));
    }
    submitter.ariaBusy = null;
  };
  const input = () => {
    arrange();
    changed?.(read());
  };
  arrange();
  const footer = element("div", "actions", submitter, beside);
  const boxes = sections.map(({ box }) => box);
  return element("form", { submit: send, input }, boxes, trouble, footer);
}

/** A form whose values are the address's query. @param {Field[]} fields @param {Record<string, string>} query */
export function filters(fields, query) {
  const blank = Object.fromEntries(fields.map(({ name }) => [name, null]));
  const beside =
    fields.some(({ name }) => query[name]) && element("a", { class: "button", href: hereWith(blank) }, "Clear");
  const made = form({
    fields,
    values: query,
    action: "Filter",
    beside,
    submit: (values) => go(hereWith({ ...blank, ...values, cursor: null })),
  });
  made.className = "filters";
  return made;
}

/** A choice that may be left open. @param {string} name @param {string} label @param {string[]} options @returns {Field} */
export function anyOf(name, label, options) {
  return { name, label, kind: "select", options: [["", "Any"], ...options] };
}
