// Replaying or erasing all that a filter finds, after a preview.

import { addressOf } from "../lib/address.js";
import { get, send } from "../lib/api.js";
import { badge, trustBadge } from "../lib/badges.js";
import { ask } from "../lib/dialog.js";
import { element } from "../lib/dom.js";
import { count, counted, time } from "../lib/format.js";
import { notice, table, toast } from "../lib/parts.js";

const SAMPLE = 5;

/** @type {Column<Summary>[]} */
const COLUMNS = [
  ["Event", (row) => row.event_type, "clipped"],
  ["Status", (row) => badge(row.status)],
  ["Trust", (row) => trustBadge(row.trust_mode)],
  ["Received", (row) => time(row.received_at), "number"],
];

/** @type {Field[]} */
export const REACH = [
  {
    name: "$reach",
    label: "Send to",
    kind: "select",
    options: [
      ["", "Targets that missed it, else all"],
      ["all", "Every target that today's routes name"],
      ["named", "Targets that I name"],
    ],
  },
  {
    name: "targets",
    label: "Targets",
    kind: "lines",
    required: true,
    hint: "One a line.",
    when: (values) => values.$reach === "named",
  },
];

/** @param {Settings} values */
export function reachOf({ $reach, targets }) {
  return { all_targets: $reach === "all", targets };
}

/** The filter is closed at its newest delivery, so that nothing which arrives after the preview is touched. @param {string} url @param {Query} open */
async function preview(url, open) {
  /** @type {Page<Summary>} */
  const { items } = await get("/v1/deliveries", { ...open, limit: SAMPLE });
  const filter = items.length ? { ...open, until: new Date(Date.parse(items[0].received_at) + 1).toISOString() } : open;
  const survey = await send("POST", url, { filter, dry_run: true });
  const about = [
    items.length > 0 && element("div", "card", table(COLUMNS, items, "")),
    items.length > 0 &&
      survey.total > items.length &&
      element("p", "quiet", `And ${count(survey.total - items.length)} older.`),
    survey.unreadable > 0 &&
      notice("warn", `${counted(survey.unreadable, "payload")} could not be searched, and would be left out.`),
  ];
  return { filter, survey, about, matches: counted(survey.total, "delivery", "deliveries") };
}

/** @param {Query} open */
export async function askToReplay(open) {
  const { filter, survey, about, matches } = await preview("/v1/replays", open);
  if (!survey.total) return toast("No delivery matches.", "plain");
  /** @param {Settings} values */
  const submit = async (values) => {
    await send("POST", "/v1/replays", { filter, ...reachOf(values) });
    history.pushState(null, "", addressOf("/replays"));
  };
  const skipped = element(
    "p",
    {},
    "They go through today's routes, oldest first. Those that are pending or erased are skipped.",
  );
  ask(`Replay ${matches}?`, [skipped, about], { fields: REACH, action: "Replay", submit });
}

/** @param {Query} open */
export async function askToErase(open) {
  const { filter, survey, about, matches } = await preview("/v1/erasures", open);
  if (!survey.total) return toast("No payload is left to erase.", "plain");
  /** @param {Settings} values */
  const submit = async ({ reason }) => {
    await send("POST", "/v1/erasures", { filter, reason });
    history.pushState(null, "", addressOf("/retention"));
  };
  const warnings = [
    element("p", {}, "Their bodies, headers and addresses are destroyed for good. Their events stay in the log."),
    survey.pending > 0 && notice("warn", `Still pending, and will fail: ${count(survey.pending)}.`),
    survey.held > 0 && notice("busy", `Kept by a legal hold: ${count(survey.held)}.`),
  ];
  const fields = [{ name: "reason", label: "Reason", required: true }];
  ask(`Erase the payloads of ${matches}?`, [warnings, about], { fields, action: "Erase", isDangerous: true, submit });
}
