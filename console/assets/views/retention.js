// How long payloads are kept, the legal holds that keep them longer, and erasures.

import { path } from "../lib/address.js";
import { get, may, scope, send } from "../lib/api.js";
import { ask, dangerous } from "../lib/dialog.js";
import { time } from "../lib/format.js";
import { list } from "../lib/list.js";
import { button, card, facts, heading, link, notice, quiet, toast } from "../lib/parts.js";
import { who } from "../lib/people.js";
import { jobs } from "./jobs.js";
import { patternsOf } from "./routes.js";

/** @type {Field[]} */
const HOLD_FILTER = [
  { name: "filter.tenant", label: "Tenant", placeholder: "All" },
  { name: "filter.source", label: "Source", placeholder: "All" },
  { name: "filter.event_type", label: "Event type", placeholder: "All" },
  { name: "filter.contains", label: "Containing" },
  { name: "filter.since", label: "Since", kind: "time" },
  { name: "filter.until", label: "Until", kind: "time" },
];

/** @param {string} [delivery] Without it, the hold is on a filter. */
export function askToHold(delivery) {
  ask("Place a legal hold", "Until it is released, neither retention nor anyone erases what it covers.", {
    fields: [{ name: "reason", label: "Reason", required: true }, ...(delivery ? [] : HOLD_FILTER)],
    values: delivery ? { delivery } : { filter: { tenant: scope().tenant } },
    action: "Place the hold",
    submit: (order) => send("POST", "/v1/holds", order).then(() => toast("The hold is in force.")),
  });
}

/** @param {Settings} hold */
function coverOf({ delivery, filter, tenant }) {
  if (delivery) return link(path`/deliveries/${delivery}`, "One delivery");
  const given = Object.entries(filter ?? { tenant }).filter(([, value]) => value);
  return given.length
    ? patternsOf(Object.fromEntries(given.map(([name, value]) => [name, [String(value)]])))
    : "The whole ledger";
}

/** @param {Settings} hold */
function releaser({ id }) {
  return dangerous("Release", "the hold", "What has expired under it is then erased.", () =>
    send("DELETE", path`/v1/holds/${id}`),
  );
}

/** @type {Column<Settings>[]} */
const HOLDS = [
  ["Reason", (hold) => hold.reason, "wraps"],
  ["Covers", coverOf, "wraps"],
  ["By", (hold) => who(hold.by), "clipped"],
  ["Placed", (hold) => time(hold.placed_at)],
  ["", (hold) => may("operate") && releaser(hold), "number"],
];

/** @param {{ from: string, to: string }} jump */
function jumpNotice({ from, to }) {
  const confirm = () => send("POST", "/v1/retention/confirm-clock");
  const control =
    may("operate") &&
    dangerous("Confirm", "that the time has passed", "Retention counts it, and erases what has then expired.", confirm);
  return notice(
    "warn",
    "The clock jumped from ",
    time(from),
    " to ",
    time(to),
    ", which retention does not count. ",
    control,
  );
}

/** @type {View} */
export async function retention(visit) {
  /** @type {Column<Job>[]} */
  const more = [["Reason", (job) => job.reason, "wraps"]];
  const ifEmpty = "No filter has been erased. To erase one, filter the deliveries and choose “Erase these”.";
  const [{ payloads, unresolved, clock_jumps }, holds, erasures] = await Promise.all([
    get("/v1/retention"),
    may("read_holds") &&
      list(visit, { url: "/v1/holds", title: "Legal holds", columns: HOLDS, ifEmpty: "No hold is in force." }),
    jobs(visit.signal, {
      url: "/v1/erasures",
      title: "Erasures",
      counts: ["erased", "held", "unreadable"],
      right: "own",
      ifEmpty,
      more,
    }),
  ]);
  const lifetimes = facts([
    ["Payloads", payloads ?? "forever"],
    ["Failed and unknown ones", unresolved ?? "as long, and at least 90d"],
    ["Pending ones", "never expire"],
  ]);
  return [
    heading(
      "Retention",
      "Payloads can be erased. Events never are.",
      may("operate") && button("Place a hold…", () => askToHold(), "primary"),
    ),
    clock_jumps.map(jumpNotice),
    card("Lifetimes", lifetimes, quiet("A tenant or a source may set its own")),
    holds,
    erasures,
  ];
}
