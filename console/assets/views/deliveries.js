// The list of deliveries, and its filters.

import { path, withQuery } from "../lib/address.js";
import { may, scope } from "../lib/api.js";
import { badge, trustBadge } from "../lib/badges.js";
import { element } from "../lib/dom.js";
import { anyOf, filters } from "../lib/form.js";
import { size, time } from "../lib/format.js";
import { list } from "../lib/list.js";
import { button, heading, link, quiet } from "../lib/parts.js";
import { askToErase, askToReplay } from "./bulk.js";

const section = "More filters";

/** @type {Field[]} */
const FILTERS = [
  {
    name: "contains",
    label: "Search payloads",
    placeholder: "Text in a body or header",
    when: () => may("read_payloads"),
  },
  anyOf("status", "Status", ["pending", "processed", "failed", "unknown", "ignored"]),
  { name: "source", label: "Source" },
  { name: "event_type", label: "Event type" },
  { ...anyOf("trust_mode", "Trust", ["signed", "token", "queue", "open"]), section },
  { name: "provider", label: "Provider", section },
  { name: "external_id", label: "Sender's id", section },
  { name: "since", label: "Since", kind: "time", section },
  { name: "until", label: "Until", kind: "time", section },
];

/** @param {Summary} delivery */
export function eventName({ event_type, action }) {
  return [event_type ?? "(no type)", action && quiet(` ${action}`)];
}

/** @returns {Column<Summary>[]} */
function columns() {
  /** @type {Column<Summary>[]} */
  const tenant = scope().tenant ? [] : [["Tenant", (row) => row.tenant ?? quiet("none"), "minor"]];
  return [
    ["Event", (row) => link(path`/deliveries/${row.id}`, eventName(row), {}, "row-link"), "clipped"],
    [
      "Status",
      (row) => [badge(row.status), row.attempts > 1 && element("span", "quiet aside", `attempt ${row.attempts}`)],
    ],
    ["Trust", (row) => trustBadge(row.trust_mode)],
    ["Source", (row) => row.source, "clipped"],
    ...tenant,
    ["Sender's id", (row) => row.external_id, "clipped mono quiet minor"],
    ["Size", (row) => (row.payload_state === "erased" ? quiet("erased") : size(row.payload_size)), "number minor"],
    ["Received", (row) => time(row.received_at), "number"],
  ];
}

/** @type {View} */
export async function deliveries(visit) {
  const given = FILTERS.filter(({ name }) => visit.query[name]);
  const filter = { ...Object.fromEntries(given.map(({ name }) => [name, visit.query[name]])), ...scope() };
  const actions = [
    element("a", { class: "button", href: withQuery("/v1/deliveries.csv", filter), download: true }, "CSV"),
    (given.length > 0 || filter.tenant) &&
      element("a", { class: "button", href: withQuery("/v1/bundle", filter), download: true }, "Bundle"),
    may("own") && given.length > 0 && button("Erase these…", () => askToErase(filter), "danger"),
    may("steer") && button("Replay these…", () => askToReplay(filter), "primary"),
  ];
  const ifEmpty = given.length ? "No delivery matches these filters." : "Nothing has been received.";
  // A search reads payloads, and each read is on record, so it is never repeated unasked.
  const isLive = !visit.query.contains;
  const rows = await list(visit, {
    url: "/v1/deliveries",
    query: filter,
    columns: columns(),
    title: "Newest first",
    ifEmpty,
    isLive,
  });
  return [
    heading("Deliveries", !isLive && "This search opened payloads, which is on record.", actions),
    filters(FILTERS, visit.query),
    rows,
  ];
}
