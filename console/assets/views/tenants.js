// Tenants: their list, and the page of each with its endpoint. A tenant's own people see only theirs.

import { path } from "../lib/address.js";
import { get, may, scope, send, session } from "../lib/api.js";
import { dangerous } from "../lib/dialog.js";
import { RETENTION, editor, provenance } from "../lib/editor.js";
import { count, time, words } from "../lib/format.js";
import { list } from "../lib/list.js";
import { card, heading, link, notice, quiet, table } from "../lib/parts.js";
import { endpointCard } from "./endpoint.js";

const LINKED_TENANTS = 12;

/** @type {Column<Configured>[]} */
const COLUMNS = [
  ["Tenant", ({ id }) => link(path`/tenants/${id}`, id, { tenant: id }, "row-link")],
  ["Bound to", (tenant) => [...tenant.owners, ...tenant.installations].join(", ") || quiet("nothing"), "wraps"],
  ["Rate", (tenant) => tenant.quotas_in_force.rate ?? quiet("no limit")],
  ["Objects", (tenant) => count(tenant.objects), "number"],
  ["Changed", (tenant) => time(tenant.changed.at), "number"],
];

/** A view that is always of one tenant shows only `default` under “All tenants”, and must say so. @param {string} view */
export async function otherTenants(view) {
  if (scope().tenant) return null;
  /** @type {Page<Configured>} */
  const { items, next_cursor } = await get("/v1/tenants", { limit: LINKED_TENANTS, as_of: scope().as_of });
  const links = items.filter(({ id }) => id !== "default").map(({ id }) => [" ", link(view, id, { tenant: id })]);
  const more = next_cursor && [", and ", link("/tenants", "more")];
  return (
    links.length > 0 &&
    notice(
      "plain",
      "Other tenants have their own:",
      links.map((own, index) => [index > 0 && ",", own]),
      more,
    )
  );
}

/** @type {View} */
export async function tenants(visit) {
  if (session.tenant) return tenant({ ...visit, id: session.tenant });
  const add = may("operate") && link("/tenants", "Add a tenant", { new: 1 }, "button primary");
  return [
    heading("Tenants", "Each has its own endpoint, routes, targets and people.", add),
    await list(visit, {
      url: "/v1/tenants",
      query: { as_of: scope().as_of },
      columns: COLUMNS,
      ifEmpty: "There were no tenants.",
    }),
  ];
}

/** @param {Configured} [object] @returns {Field[]} */
function fieldsOf(object) {
  const quotas = {
    rate: "Requests",
    pending_bytes: "Pending bytes",
    objects: "Sources, targets, routes and tokens",
    streams: "Open streams",
  };
  return [
    {
      name: "owners",
      label: "Owners",
      kind: "lines",
      placeholder: "github:acme",
      hint: "Accounts whose deliveries on a shared source are this tenant's.",
    },
    { name: "installations", label: "GitHub App installations", kind: "words", placeholder: "12345678" },
    ...Object.entries(quotas).map(([name, label]) => {
      const kind = /** @type {Field["kind"]} */ ("number");
      return { name: `quotas.${name}`, label, kind, placeholder: object?.quotas_in_force[name], section: "Quotas" };
    }),
    ...RETENTION,
  ];
}

/** @param {string} tenant */
async function installationsCard(tenant) {
  const { items } = await get("/v1/installations", { tenant, limit: 1000 });
  const unbind = (/** @type {number} */ id) => send("DELETE", path`/v1/installations/${id}`);
  /** @type {Column<Settings>[]} */
  const columns = [
    ["Installation", (own) => own.id],
    ["Source", (own) => own.source],
    ["Bound by", (own) => words(own.cause)],
    [
      "",
      ({ id }) =>
        may("operate") &&
        dangerous("Unbind", `the installation ${id}`, "It can then be claimed again.", () => unbind(id)),
      "number",
    ],
  ];
  return items.length > 0 && card("Installations", table(columns, items, ""));
}

/** @type {View} */
export async function tenant({ id }) {
  const { as_of } = scope();
  const [object, endpoint, installations] = id
    ? await Promise.all([get(path`/v1/tenants/${id}`, { as_of }), endpointCard(id), !as_of && installationsCard(id)])
    : [];
  const deleting =
    "Its sources, targets, routes and tokens go with it, and what is pending for it fails. Its name can never be used again.";
  const mayChange = may("operate");
  const values = mayChange || !object ? (object ?? {}) : { ...object, quotas: object.quotas_in_force };
  return [
    heading(id || "New tenant", object && provenance(object)),
    endpoint,
    installations,
    editor({
      noun: "tenant",
      collection: "/v1/tenants",
      object,
      values,
      fields: fieldsOf(object),
      mayChange,
      deleting,
    }),
  ];
}
