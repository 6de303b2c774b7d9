// Targets: their list, and the page of each with its health and its OAuth connection.

import { path, refresh } from "../lib/address.js";
import { Problem, get, may, oneTenant, scope, send } from "../lib/api.js";
import { badge, healthBadge } from "../lib/badges.js";
import { ask, dangerous } from "../lib/dialog.js";
import { element } from "../lib/dom.js";
import { editor, provenance } from "../lib/editor.js";
import { count, relative, time } from "../lib/format.js";
import { list } from "../lib/list.js";
import { live } from "../lib/live.js";
import { button, card, facts, heading, link, table, toast } from "../lib/parts.js";
import { who } from "../lib/people.js";
import { targetFields } from "./target-fields.js";
import { otherTenants } from "./tenants.js";

/** @type {Column<Configured>[]} */
const COLUMNS = [
  ["Target", ({ id }) => link(path`/targets/${id}`, id, {}, "row-link")],
  ["Health", ({ health, state }) => (health ? healthBadge(health) : badge(state))],
  ["Kind", (target) => target.kind],
  ["Host", (target) => target.host, "mono quiet minor"],
  ["Latency", ({ health }) => latency(health), "number"],
  ["Pending", ({ health }) => health && count(health.pending), "number"],
];

/** @type {Record<string, string>} */
const INTERVENTIONS = { TargetPaused: "Paused", TargetResumed: "Resumed", CircuitReset: "Reset" };

/** @param {Health | null} health */
function latency(health) {
  return typeof health?.latency_ms === "number" && `${count(Math.round(health.latency_ms))} ms`;
}

/** @type {View} */
export async function targets(visit) {
  const [url, query] = [path`/v1/tenants/${oneTenant()}/targets`, { as_of: scope().as_of }];
  const add = may("steer") && link("/targets", "Add a target", { new: 1 }, "button primary");
  return [
    heading("Targets", `Where the deliveries of the tenant ${oneTenant()} go.`, add),
    await otherTenants("/targets"),
    await list(visit, {
      url,
      query,
      columns: COLUMNS,
      title: "By name",
      ifEmpty: "This tenant has no targets.",
      isLive: true,
    }),
  ];
}

/** @type {View} */
export async function target({ id, signal }) {
  const [collection, { as_of }] = [path`/v1/tenants/${oneTenant()}/targets`, scope()];
  const url = collection + path`/${id}`;
  /** @type {Configured | undefined} */
  const object = id ? await get(url, { as_of }) : undefined;
  const present =
    object &&
    !as_of &&
    (await Promise.all([live(signal, () => healthCard(url)), connectionCard(url), interventionsCard(url)]));
  const [values, deleting] = [
    object ?? { kind: "http", enabled: true, idempotent: true },
    "What is pending for it fails.",
  ];
  const settings = editor({
    noun: "target",
    collection,
    object,
    values,
    fields: targetFields(object),
    mayChange: may("steer"),
    deleting,
  });
  return [
    heading(
      id || "New target",
      object ? provenance(object) : `For the tenant ${oneTenant()}. A route then sends deliveries to it.`,
      object && may("steer") && controls(url, object),
    ),
    present ? element("div", "split", settings, element("div", "stack", present)) : settings,
  ];
}

/** @param {string} url @param {Configured} object */
function controls(url, { id, state, kind }) {
  /** @param {string} action @param {string} about @param {boolean} [required] */
  const intervention = (action, about, required) => {
    const submit = (/** @type {Settings} */ order) => send("POST", `${url}/${action.toLowerCase()}`, order);
    return button(`${action}…`, () =>
      ask(`${action} ${id}?`, about, { fields: [{ name: "reason", label: "Reason", required }], action, submit }),
    );
  };
  const probe = async () => toast(`It is ${(await send("POST", `${url}/probe`)).health.status}.`, "plain");
  return [
    kind === "http" && button("Probe", probe),
    kind !== "pull" && intervention("Reset", "Its circuits close, and what is due is tried at once.", true),
    state === "paused"
      ? intervention("Resume", "What has been waiting is sent.")
      : intervention("Pause", "Its deliveries wait until it is resumed."),
  ];
}

/** @param {string} url */
async function healthCard(url) {
  const { health, host } = await get(url);
  const rows = facts([
    ["Status", healthBadge(health)],
    ["Host", host],
    ["Pending", count(health.pending)],
    ["Next try", health.next_at && relative(health.next_at)],
    ["Latency", latency(health)],
    ["Circuit", host && badge(health.circuits.write)],
  ]);
  return card("Health", rows);
}

/** @param {string} target */
async function connectionCard(target) {
  const url = `${target}/connection`;
  const connection = await get(url).catch((error) => {
    if (!(error instanceof Problem && ["not_found", "no_oauth"].includes(error.code))) throw error;
  });
  if (!connection) return null;
  const { state, scopes, error, changed_at, connect_url } = connection;
  const consequence = "Deliveries wait until it is connected again.";
  const actions = may("steer") && [
    connect_url && element("a", { class: "button", href: connect_url }, "Connect an account"),
    button("Refresh", () => send("POST", `${url}/refresh`).then(refresh)),
    state === "active" && dangerous("Disconnect", "the account", consequence, () => send("DELETE", url)),
    state === "active" &&
      dangerous("Revoke", "its tokens", `The provider is told to end them. ${consequence}`, () =>
        send("POST", `${url}/revoke`),
      ),
  ];
  const rows = facts([
    ["State", badge(state)],
    ["Scopes", scopes.join(", ")],
    ["Changed", changed_at && time(changed_at)],
    ["Last error", error],
  ]);
  return card("OAuth connection", [rows, actions && element("footer", {}, actions)]);
}

/** @param {string} url */
async function interventionsCard(url) {
  const { items } = await get(`${url}/interventions`, { limit: 10 });
  /** @type {Column<Settings>[]} */
  const columns = [
    ["What", ({ type, by, reason }) => [`${INTERVENTIONS[type]} by `, who(by), element("small", {}, reason)], "wraps"],
    ["At", ({ at }) => time(at), "number"],
  ];
  return items.length > 0 && card("Latest interventions", table(columns, items, ""));
}
