// The controls of a form, and the values that they stand for.

import { element } from "./dom.js";

/** @param {Settings} values @param {string} name @returns {any} */
export function valueAt(values, name) {
  return name.split(".").reduce((within, key) => within?.[key], values);
}

/** Undefined removes it. @param {Settings} values @param {string} name @param {unknown} value */
export function setValue(values, name, value) {
  const [key, ...rest] = name.split(".");
  if (rest.length && (values[key] || value !== undefined)) setValue((values[key] ??= {}), rest.join("."), value);
  else if (value === undefined) delete values[key];
  else values[key] = value;
}

/** Digits become a number, however many there are. @param {string} text */
function numberOrText(text) {
  if (!/^-?(0|[1-9]\d*)$/.test(text)) return text;
  return Number.isSafeInteger(Number(text)) ? Number(text) : JSON.rawJSON(text);
}

/** @param {unknown} value */
export function asText(value) {
  return typeof value === "string" ? value : (JSON.stringify(value ?? undefined) ?? "");
}

/** What a `datetime-local` control shows for an instant. @param {string} instant */
function localTime(instant) {
  const date = new Date(instant);
  return isNaN(date.getTime())
    ? ""
    : new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/** @param {Field} field @param {any} value @returns {[HTMLElement, () => unknown]} */
function control({ name, kind = "text", options = [], placeholder, required }, value) {
  const choices = options.map((option) => (typeof option === "string" ? [option, option] : option));
  const shared = { placeholder, required, autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  if (kind === "check") {
    const box = element("input", { type: "checkbox", checked: Boolean(value) });
    return [box, () => box.checked];
  }
  if (kind === "checks") {
    const boxes = choices.map(([own]) =>
      element("input", { type: "checkbox", value: own, checked: value?.includes(own) }),
    );
    const labels = boxes.map((box, index) => element("label", "check", box, choices[index][1]));
    return [element("div", "checks", labels), () => boxes.filter((box) => box.checked).map((box) => box.value)];
  }
  if (kind === "select") {
    const items = choices.map(([own, label]) =>
      Object.assign(element("option", {}, label), { value: own, selected: own === value }),
    );
    const select = element("select", shared, items);
    return [select, () => select.value || undefined];
  }
  if (kind === "area" || kind === "lines") {
    const area = element("textarea", { ...shared, rows: 1 }, kind === "area" ? value : value?.join("\n"));
    const lines = () =>
      area.value
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean);
    return [area, () => (!area.value.trim() ? undefined : kind === "area" ? area.value : lines())];
  }
  if (kind === "time") {
    const input = element("input", {
      required,
      type: "datetime-local",
      step: 1,
      value: value && localTime(value),
    });
    return [input, () => (input.value ? new Date(input.value).toISOString() : undefined)];
  }
  const hidden = kind === "secret" && { type: "password", autocomplete: "new-password" };
  const input = element("input", {
    ...shared,
    ...hidden,
    value: kind === "words" ? value?.map(asText).join(", ") : asText(value),
  });
  const read = () => {
    const text = input.value.trim();
    if (kind === "words")
      return text
        ? text
            .split(/[\s,]+/)
            .filter(Boolean)
            .map(numberOrText)
        : undefined;
    // A space at the end of a prefix, or as a separator, is meant.
    if (name.endsWith("prefix") || name === "separator") return input.value || undefined;
    return !text ? undefined : kind === "number" ? numberOrText(text) : text;
  };
  return [input, read];
}

/** @param {Field} field @param {unknown} value */
export function labelled(field, value) {
  const [input, entered] = control(field, value);
  // Not as `name`, with which a field such as `contains` would hide the form's own method.
  input.dataset.field = field.name;
  const first = JSON.stringify(entered());
  // A control cannot show every value exactly, such as an empty list or milliseconds, so an untouched one changes nothing.
  const read = () => (JSON.stringify(entered()) === first ? (value ?? entered()) : entered());
  const hint = field.hint && element("small", {}, field.hint);
  const name = element("span", {}, field.label);
  const label =
    field.kind === "checks"
      ? element("fieldset", {}, element("legend", {}, name), input)
      : element("label", field.kind === "check" ? "check" : "", field.kind === "check" ? [input, name] : [name, input]);
  return { field, read, input, row: element("div", `field field-${field.kind ?? "text"}`, label, hint) };
}
