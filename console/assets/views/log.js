// The log, newest first.

import { hereWith, path } from "../lib/address.js";
import { scope } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { element } from "../lib/dom.js";
import { asText } from "../lib/fields.js";
import { filters } from "../lib/form.js";
import { time } from "../lib/format.js";
import { list } from "../lib/list.js";
import { block, button, heading, link } from "../lib/parts.js";
import { who } from "../lib/people.js";

const DIGEST_CHARACTERS = 200;

/** @param {LogEvent} event */
function inspect(event) {
  const { delivery } = event.data;
  dialog(`Event ${event.position}`, (close) => [
    block(JSON.stringify(event, null, 2)),
    element(
      "div",
      "actions",
      button("Close", close),
      element("a", { class: "button", href: hereWith({ as_of: event.position }) }, "View as of this event"),
      delivery && link(path`/deliveries/${delivery}`, "Open the delivery", {}, "button"),
    ),
  ]);
}

/** @param {Settings} data */
function digest(data) {
  const telling = Object.entries(data).filter(([name, value]) => name !== "delivery" && value !== null);
  return telling
    .map(([name, value]) => `${name}=${asText(value)}`)
    .join(" ")
    .slice(0, DIGEST_CHARACTERS);
}

/** @type {Column<LogEvent>[]} */
const COLUMNS = [
  ["Event", (event) => button(event.type, () => inspect(event), "row-link")],
  ["Position", (event) => event.position, "number"],
  ["Tenant", (event) => event.tenant],
  ["By", (event) => who(event.by), "clipped"],
  ["Data", (event) => digest(event.data), "clipped wide mono quiet minor"],
  ["At", (event) => time(event.at), "number"],
];

/** @type {View} */
export async function log(visit) {
  const query = { ...scope(), type: visit.query.type };
  return [
    heading("Log", "Every event. None holds a payload, a secret or a person's name."),
    filters([{ name: "type", label: "Types", placeholder: "PayloadRead, RouteSaved" }], visit.query),
    await list(visit, {
      url: "/v1/events/recent",
      query,
      columns: COLUMNS,
      title: "Newest first",
      ifEmpty: "No such event.",
      isLive: true,
    }),
  ];
}
