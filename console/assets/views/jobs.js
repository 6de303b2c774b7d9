// Replays and erasures of a filter, as they get on.

import { path } from "../lib/address.js";
import { getAll, may, scope, send } from "../lib/api.js";
import { badge } from "../lib/badges.js";
import { element } from "../lib/dom.js";
import { count, time } from "../lib/format.js";
import { live } from "../lib/live.js";
import { button, card, heading, link, quiet, table } from "../lib/parts.js";
import { who } from "../lib/people.js";

/**
 * @param {AbortSignal} signal
 * @param {{ url: string, title?: string, counts: string[], right: Right, ifEmpty: string, more?: Column<Job>[] }} kind
 */
export function jobs(signal, { url, title, counts, right, ifEmpty, more = [] }) {
  /** @param {Job} job */
  const progress = (job) => [
    element("progress", {
      max: job.total || 1,
      value: job.total ? counts.reduce((sum, name) => sum + job[name], 0) : 1,
    }),
    `${count(job[counts[0]])} of ${count(job.total)} ${counts[0]}`,
    counts.slice(1).map((name) => job[name] > 0 && quiet(`, ${count(job[name])} ${name}`)),
  ];
  /** @type {Column<Job>[]} */
  const columns = [
    ["Started", (job) => time(job.started_at)],
    ["State", (job) => badge(job.state)],
    ["Progress", progress],
    ["Tenant", (job) => job.tenant ?? quiet("all")],
    ...more,
    ["By", (job) => who(job.by), "clipped"],
    [
      "",
      (job) => job.state === "running" && may(right) && button("Cancel", () => send("DELETE", url + path`/${job.id}`)),
      "number",
    ],
  ];
  const { tenant } = scope();
  return live(signal, async () => {
    const own = (await getAll(url)).filter((job) => !tenant || job.tenant === tenant);
    return card(title, table(columns, own.reverse(), ifEmpty));
  });
}

/** @type {View} */
export async function replays({ signal }) {
  const start = may("steer") && link("/deliveries", "Find failed deliveries", { status: "failed" }, "button primary");
  return [
    heading("Replays", "To replay many deliveries, filter their list and choose “Replay these”.", start),
    await jobs(signal, {
      url: "/v1/replays",
      counts: ["replayed", "skipped"],
      right: "steer",
      ifEmpty: "No filter has been replayed.",
    }),
  ];
}
