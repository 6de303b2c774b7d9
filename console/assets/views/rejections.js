// Requests that were refused, with what to do about each.

import { scope } from "../lib/api.js";
import { badge } from "../lib/badges.js";
import { filters } from "../lib/form.js";
import { count, time } from "../lib/format.js";
import { list } from "../lib/list.js";
import { heading, link, prose, quiet } from "../lib/parts.js";

/** @type {Column<{ at: string, source: string | null, reason: string, count: number, hint: string }>[]} */
const COLUMNS = [
  ["Reason", ({ reason }) => link("/rejections", badge(reason, "warn"), { reason })],
  ["Source", ({ source }) => (source ? link("/rejections", source, { source }) : quiet("none"))],
  ["Hint", (row) => prose(row.hint), "wraps"],
  ["Requests", (row) => count(row.count), "number"],
  ["At", (row) => time(row.at), "number"],
];

/** @type {View} */
export async function rejections(visit) {
  const query = {
    tenant: scope().tenant,
    source: visit.query.source,
    reason: visit.query.reason?.replaceAll(" ", "_"),
  };
  return [
    heading("Rejections", "Refused requests leave no payload. In a flood, one row counts many."),
    filters(
      [
        { name: "source", label: "Source" },
        { name: "reason", label: "Reason" },
      ],
      visit.query,
    ),
    await list(visit, {
      url: "/v1/rejections",
      query,
      columns: COLUMNS,
      title: "Newest first",
      ifEmpty: "No rejections.",
      isLive: true,
    }),
  ];
}
