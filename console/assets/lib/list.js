// One page of one of the API's lists, as a table. Its cursor is in the address.

import { hereWith } from "./address.js";
import { get } from "./api.js";
import { element } from "./dom.js";
import { counted } from "./format.js";
import { live } from "./live.js";
import { card, notice, table } from "./parts.js";

/**
 * @template Row
 * @typedef {object} Listing
 * @property {string} url
 * @property {Query} [query]
 * @property {Column<Row>[]} columns
 * @property {Child} ifEmpty
 * @property {string} [title]
 * @property {boolean} [isLive] Whether the first page keeps itself up to date.
 */

/** @template Row @param {Visit} visit @param {Listing<Row>} listing */
export async function list({ query: { cursor, as_of }, signal }, { url, query, columns, ifEmpty, title, isLive }) {
  const follows = isLive && !cursor && !as_of;
  const draw = async () => {
    /** @type {Page<Row>} */
    const { items, next_cursor, unreadable } = await get(url, { ...query, cursor });
    const footer = [
      cursor && element("a", { class: "button", href: hereWith({}) }, "First page"),
      next_cursor && element("a", { class: "button", href: hereWith({ cursor: next_cursor }) }, "Next page"),
    ].filter(Boolean);
    const rows = table(
      columns,
      items,
      next_cursor ? "Nothing in this stretch of the log. The next page looks further." : ifEmpty,
    );
    return [
      unreadable &&
        notice("warn", `${counted(unreadable.length, "payload")} could not be searched, and may hold the text.`),
      card(title, [rows, footer.length > 0 && element("footer", {}, footer)], follows && pulse()),
    ];
  };
  return follows ? live(signal, draw, isInUse) : draw();
}

function pulse() {
  return element(
    "span",
    "pulse",
    element("span", "moving", "Live"),
    element("span", "held", "Held while you are in the list"),
  );
}

/** Rows must not move from under a pointer or the keyboard. @param {HTMLElement} region */
function isInUse(region) {
  const pointed = matchMedia("(hover: hover)").matches ? ", tbody:hover" : "";
  return Boolean(region.querySelector(`tbody :focus-visible${pointed}`));
}
