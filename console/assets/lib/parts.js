// The pieces that every view is built from.

import { addressOf } from "./address.js";
import { element, fill } from "./dom.js";
import { messageOf } from "./format.js";

const TOAST_MILLISECONDS = 6000;

/** @param {Child} title @param {Child} [about] @param {Child[]} actions */
export function heading(title, about, ...actions) {
  const text = element("div", {}, element("h1", { tabindex: -1 }, title), about && element("p", "quiet", about));
  return element("header", "heading", text, element("div", "actions", actions));
}

/** @param {Child} title @param {Child} content @param {Child[]} actions */
export function card(title, content, ...actions) {
  const top = title && element("header", {}, element("h2", {}, title), element("div", "actions", actions));
  return element("section", "card", top, content);
}

/** @param {string} view @param {Child} content @param {Query} [query] @param {string} [classes] */
export function link(view, content, query, classes) {
  return element("a", { href: addressOf(view, query), class: classes }, content);
}

/** It cannot be pressed again while it acts, and a failure is shown. @param {string} label @param {() => unknown} act @param {string} [classes] */
export function button(label, act, classes) {
  const click = async () => {
    if (made.ariaBusy) return;
    made.ariaBusy = "true";
    try {
      await act();
    } catch (error) {
      toast(messageOf(error), "bad");
    }
    made.ariaBusy = null;
  };
  const made = element("button", { type: "button", class: classes, click }, label);
  return made;
}

/** @param {string} text @param {Tone} [tone] */
export function toast(text, tone = "good") {
  const made = element("p", `notice ${tone}`, text);
  document.querySelector(".toasts")?.append(made);
  setTimeout(() => made.remove(), TOAST_MILLISECONDS);
}

/** @param {Tone} tone @param {Child[]} content */
export function notice(tone, ...content) {
  return element("div", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, content);
}

/** @param {Child[]} content */
export function nothing(...content) {
  return element("p", "nothing", content);
}

/** @param {Child[]} content */
export function code(...content) {
  return element("code", {}, content);
}

/** @param {Child[]} content */
export function quiet(...content) {
  return element("span", "quiet", content);
}

/** The API's own prose, in which code stands between backticks. @param {string} text */
export function prose(text) {
  return text.split("`").map((piece, index) => (index % 2 ? code(piece) : piece));
}

/** Text that scrolls, by keyboard too. @param {Child} content */
export function block(content) {
  return element("pre", { tabindex: 0 }, content);
}

/** @param {string} text */
export function copyable(text) {
  const shown = code(text);
  const copy = button("Copy", async () => {
    getSelection()?.selectAllChildren(shown);
    // Browsers give no clipboard to a page that came by plain HTTP from another host.
    await navigator.clipboard?.writeText(text);
    fill(copy, navigator.clipboard ? "Copied" : "Selected");
  });
  return element("div", "copyable", shown, copy);
}

/** Rows with no value are left out. @param {[string, Child][]} rows @param {string} [classes] */
export function facts(rows, classes = "") {
  const given = rows.filter(([, value]) => value || value === 0);
  return element(
    "dl",
    `facts ${classes}`,
    given.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]),
  );
}

/** @template Row @param {Column<Row>[]} columns @param {Row[]} rows @param {Child} ifEmpty */
export function table(columns, rows, ifEmpty) {
  if (!rows.length) return nothing(ifEmpty);
  const head = columns.map(([title, , classes]) => element("th", { scope: "col", class: classes }, title));
  /** @param {Row} row */
  const cells = (row) =>
    columns.map(([title, cell, classes]) => element("td", { class: classes, "data-label": title }, cell(row)));
  const body = rows.map((row) => element("tr", {}, cells(row)));
  return element(
    "div",
    "scroller",
    element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, body)),
  );
}
