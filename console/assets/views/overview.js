// The first page: counts, charts, and what needs a look.

import { addressOf, hereWith, path, refresh } from "../lib/address.js";
import { get, may, scope } from "../lib/api.js";
import { badge, healthBadge } from "../lib/badges.js";
import { chart } from "../lib/chart.js";
import { element } from "../lib/dom.js";
import { count, counted, relative, size, span } from "../lib/format.js";
import { live } from "../lib/live.js";
import { card, heading, link, quiet, table } from "../lib/parts.js";
import { welcome } from "./welcome.js";

/** @type {Record<string, { step: string, steps: number }>} */
const RANGES = {
  "1h": { step: "2m", steps: 30 },
  "24h": { step: "1h", steps: 24 },
  "7d": { step: "6h", steps: 28 },
  "30d": { step: "1d", steps: 30 },
};

/** @type {View} */
export async function overview({ query, signal }) {
  const { tenant, as_of } = scope();
  /** @type {Stats} */
  const first = await get("/v1/stats", scope());
  if (!first.deliveries.total && !as_of) return welcome(signal, refresh);
  const range = Object.hasOwn(RANGES, query.range) ? query.range : "24h";
  const series = follower({ ...RANGES[range], tenant, as_of });
  const draw = async () => {
    const [stats, steps, glance] = await Promise.all([
      get("/v1/stats", scope()),
      series(),
      as_of ? null : get("/v1/overview", { tenant }),
    ]);
    return [tiles(stats, glance), charts(steps), glance && element("div", "halves", targets(glance), sources(glance))];
  };
  const choices = Object.keys(RANGES).map((own) =>
    element("a", { href: hereWith({ range: own }), "aria-current": own === range && "true" }, own),
  );
  const ranges = element("nav", { class: "segments", "aria-label": "Range" }, choices);
  return [heading("Overview", tenant ? `The tenant ${tenant}` : "All tenants", ranges), await live(signal, draw)];
}

/** Steps that have ended do not change, so after the first time only the last two are asked for. @param {Query} query */
function follower(query) {
  /** @type {Step[]} */
  let known = [];
  return async () => {
    /** @type {Step[]} */
    const last = known.length ? (await get("/v1/stats/series", { ...query, steps: 2 })).steps : [];
    const joint = known.findIndex(({ since }) => since === last[0].since);
    known =
      joint < 0
        ? (await get("/v1/stats/series", query)).steps
        : [...known.slice(0, joint), ...last].slice(-known.length);
    return known;
  };
}

/** @param {Stats} stats @param {Overview | null} glance */
function tiles({ deliveries, duplicates, rejections, pending_bytes }, glance) {
  const age = glance?.pending_since && `, oldest ${span(Date.now() - Date.parse(glance.pending_since))} old`;
  /** @type {[string, number, string, string, Query?][]} */
  const all = [
    ["Received in all", deliveries.total, counted(duplicates, "duplicate"), "/deliveries"],
    [
      "Processed",
      deliveries.processed,
      `${count(deliveries.unknown)} unknown, ${count(deliveries.ignored)} ignored`,
      "/deliveries",
      { status: "processed" },
    ],
    [
      "Pending",
      deliveries.pending,
      deliveries.pending ? size(pending_bytes) + (age ?? "") : "No backlog",
      "/deliveries",
      { status: "pending" },
    ],
    [
      "Failed",
      deliveries.failed,
      deliveries.failed ? "Waiting for a replay" : "Nothing to replay",
      "/deliveries",
      { status: "failed" },
    ],
    ["Rejected", rejections, "Refused and not stored", "/rejections"],
  ];
  const made = all.map(([title, number, note, view, query]) => {
    const figure = element("strong", title === "Failed" && number ? "alarming" : "", count(number));
    return link(view, [quiet(title), figure, element("small", {}, note)], query, "card tile");
  });
  return element("div", "tiles", made);
}

/** @param {Step[]} steps */
function charts(steps) {
  const sum = (/** @type {Measure} */ measure) =>
    quiet(`${count(steps.reduce((sum, step) => sum + step[measure], 0))} in this range`);
  return [
    card(
      "Received",
      chart(steps, "received", (since, until) => addressOf("/deliveries", { since, until })),
      sum("received"),
    ),
    element(
      "div",
      "thirds",
      card("Rejected", chart(steps, "rejected"), sum("rejected")),
      card("Failed", chart(steps, "failed"), sum("failed")),
      card("Backlog", chart(steps, "pending")),
    ),
  ];
}

/** @param {Overview} glance */
function targets(glance) {
  /** @type {Column<Overview["targets"][0]>[]} */
  const columns = [
    ["Target", ({ tenant, id }) => link(path`/targets/${id}`, scope().tenant ? id : `${tenant} / ${id}`, { tenant })],
    ["Health", ({ health }) => healthBadge(health)],
    ["Pending", ({ health }) => count(health.pending), "number"],
  ];
  const ifEmpty = [
    "Deliveries are stored and sent nowhere. ",
    may("steer") && link("/targets", "Add a target", { new: 1 }),
  ];
  return card("Targets", table(columns, glance.targets, ifEmpty), link("/targets", "All targets"));
}

/** @param {Overview} glance */
function sources(glance) {
  /** @type {Column<Overview["sources"][0]>[]} */
  const columns = [
    ["Source", ({ id }) => link(path`/sources/${id}`, id)],
    ["State", (source) => badge(source.quiet ? "quiet" : "active")],
    ["Last delivery", ({ last_received_at: at }) => (at ? relative(at) : quiet("never")), "number"],
  ];
  return card(
    "Sources",
    table(columns, glance.sources, "No source of its own is enabled."),
    link("/sources", "All sources"),
  );
}
