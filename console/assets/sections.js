// The console's sections, in the order of its menu.

import { app, apps } from "./views/apps.js";
import { deliveries } from "./views/deliveries.js";
import { delivery } from "./views/delivery.js";
import { evidence } from "./views/evidence.js";
import { replays } from "./views/jobs.js";
import { log } from "./views/log.js";
import { members } from "./views/members.js";
import { overview } from "./views/overview.js";
import { rejections } from "./views/rejections.js";
import { retention } from "./views/retention.js";
import { route, routes } from "./views/routes.js";
import { source, sources } from "./views/sources.js";
import { system } from "./views/system.js";
import { target, targets } from "./views/targets.js";
import { tenant, tenants } from "./views/tenants.js";
import { tokens } from "./views/tokens.js";

/**
 * @typedef {object} Section
 * @property {string} name The first segment of its address.
 * @property {string} title
 * @property {string} group
 * @property {string} outline Its icon.
 * @property {Right} right
 * @property {View} view
 * @property {View} [item] For `name/id`, and for `name?new`.
 * @property {boolean} [showsPast] Whether it follows `as_of`.
 */

const ICONS = {
  chart: "M4 20V11M10 20V4M16 20v-6M21 20H2",
  tray: "M3 13l3-8h12l3 8v6H3zM3 13h5l1 3h6l1-3h5",
  barred: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M6 6l12 12",
  again: "M4 12a8 8 0 1 0 3-6.2L4 9M4 4v5h5",
  inward: "M3 12h12M11 8l4 4-4 4M14 4h6v16h-6",
  fork: "M3 12h6l4-6h8M9 12l4 6h8M18 3l3 3-3 3M18 15l3 3-3 3",
  outward: "M9 12h12M17 8l4 4-4 4M10 4H4v16h6",
  building: "M5 21V4h10v17M15 10h4v11M3 21h18M9 9h2M9 14h2",
  blocks: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM17 14v6M14 17h6",
  person: "M16 8a4 4 0 1 1-8 0 4 4 0 0 1 8 0M4 21c1-7 15-7 16 0",
  key: "M11 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0h10v4M17 12v3",
  lines: "M9 6h12M9 12h12M9 18h12M4 6h1M4 12h1M4 18h1",
  sheet: "M6 3h9l4 4v14H6zM9 14l2.5 2.5L16 11",
  box: "M3 5h18v4H3zM5 9v11h14V9M10 13h4",
  pulse: "M2 12h5l3-7 4 14 3-7h5",
};

/** @param {string} group @param {(Omit<Section, "group" | "right"> & { right?: Right })[]} sections @returns {Section[]} */
function grouped(group, sections) {
  return sections.map((section) => ({ group, right: "read", ...section }));
}

export const SECTIONS = [
  ...grouped("Traffic", [
    { name: "", title: "Overview", outline: ICONS.chart, view: overview, showsPast: true },
    { name: "deliveries", title: "Deliveries", outline: ICONS.tray, view: deliveries, item: delivery, showsPast: true },
    { name: "rejections", title: "Rejections", outline: ICONS.barred, view: rejections },
    { name: "replays", title: "Replays", outline: ICONS.again, view: replays },
  ]),
  ...grouped("Configure", [
    { name: "sources", title: "Sources", outline: ICONS.inward, view: sources, item: source, showsPast: true },
    { name: "routes", title: "Routes", outline: ICONS.fork, view: routes, item: route, showsPast: true },
    { name: "targets", title: "Targets", outline: ICONS.outward, view: targets, item: target, showsPast: true },
    { name: "apps", title: "GitHub Apps", outline: ICONS.blocks, view: apps, item: app, right: "read_apps" },
  ]),
  ...grouped("Access", [
    { name: "tenants", title: "Tenants", outline: ICONS.building, view: tenants, item: tenant, showsPast: true },
    { name: "members", title: "Members", outline: ICONS.person, view: members, right: "read_tokens" },
    { name: "tokens", title: "Tokens", outline: ICONS.key, view: tokens, right: "read_tokens", showsPast: true },
  ]),
  ...grouped("Audit", [
    { name: "log", title: "Log", outline: ICONS.lines, view: log, showsPast: true },
    { name: "evidence", title: "Evidence", outline: ICONS.sheet, view: evidence },
    { name: "retention", title: "Retention", outline: ICONS.box, view: retention },
  ]),
  ...grouped("Operate", [
    { name: "system", title: "System", outline: ICONS.pulse, view: system, right: "read_actors" },
  ]),
];
