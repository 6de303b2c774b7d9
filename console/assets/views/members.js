// People, their roles, and invitations.

import { path } from "../lib/address.js";
import { getAll, may, oneTenant, scope, send } from "../lib/api.js";
import { badge } from "../lib/badges.js";
import { ask, dangerous, reveal } from "../lib/dialog.js";
import { element } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { list } from "../lib/list.js";
import { button, card, heading, quiet, table } from "../lib/parts.js";
import { who } from "../lib/people.js";

const WITHIN_A_TENANT = ["viewer", "admin", "owner"];
const BEYOND = ["auditor", "operator"];

/** A role, and its tenant where it has one. @param {string[]} [within] @param {string[]} [beyond] @returns {Field[]} */
export function roleFields(within = WITHIN_A_TENANT, beyond = BEYOND) {
  const hint =
    "A viewer reads no payloads. An admin also steers routes, targets and replays. An owner also manages sources, secrets and people.";
  return [
    { name: "role", label: "Role", kind: "select", options: may("operate") ? [...within, ...beyond] : within, hint },
    { name: "tenant", label: "Tenant", required: true, when: ({ role }) => may("operate") && within.includes(role) },
  ];
}

function askToInvite() {
  ask("Invite someone", "Whoever first opens the link and signs in gets the role.", {
    fields: [...roleFields(), { name: "expires", label: "Good for", placeholder: "7d" }],
    values: { tenant: oneTenant() },
    action: "Make a link",
    submit: async (order) => reveal("The invitation", (await send("POST", "/v1/invitations", order)).url),
  });
}

function askToAdd() {
  const fields = [
    {
      name: "provider",
      label: "Provider",
      required: true,
      hint: "github, or the name of an OpenID provider in the file.",
    },
    { name: "subject", label: "Their id there", required: true, hint: "GitHub's number, not the login; OpenID's sub." },
    { name: "name", label: "Name" },
    ...roleFields(),
  ];
  const values = { provider: "github", tenant: oneTenant() };
  ask("Add a member", "They get the role at once.", {
    fields,
    values,
    action: "Add",
    submit: (order) => send("POST", "/v1/members", order),
  });
}

/** @param {Settings} member */
function controls({ id, name, role, tenant }) {
  const url = path`/v1/members/${id}`;
  const change = () =>
    ask(`Change the role of ${name}`, "A lower role ends their sessions.", {
      fields: [{ name: "role", label: "Role", kind: "select", options: tenant ? WITHIN_A_TENANT : BEYOND }],
      values: { role },
      action: "Change",
      submit: (order) => send("PUT", url, order),
    });
  if (!role)
    return (
      name &&
      dangerous("Erase", `the name ${name}`, "Nothing will say any more who did what they did.", () =>
        send("DELETE", `${url}?erase=true`),
      )
    );
  return element(
    "div",
    "actions",
    button("Change role", change),
    dangerous("Remove", name, "Their sessions end at once.", () => send("DELETE", url)),
  );
}

/** @type {Column<Settings>[]} */
const MEMBERS = [
  ["Name", (member) => [member.name ?? quiet("erased"), element("small", "mono", member.person)], "clipped"],
  ["Role", (member) => (member.role ? badge(member.role) : quiet("removed"))],
  ["Tenant", (member) => member.tenant ?? quiet("all")],
  ["Signs in at", (member) => member.issuer, "clipped minor"],
  ["Since", (member) => time(member.at)],
  ["", (member) => may("own") && controls(member), "number"],
];

/** @type {Column<Settings>[]} */
const INVITATIONS = [
  ["Role", (own) => badge(own.role ?? "setup link")],
  ["Tenant", (own) => own.tenant ?? quiet("all")],
  ["Made by", (own) => who(own.by), "clipped"],
  ["Expires", (own) => time(own.expires)],
  [
    "",
    ({ id }) =>
      may("own") &&
      dangerous("Revoke", "the invitation", "Its link stops working.", () =>
        send("DELETE", path`/v1/invitations/${id}`),
      ),
    "number",
  ],
];

/** @type {View} */
export async function members(visit) {
  const query = { tenant: scope().tenant };
  const [people, invitations] = await Promise.all([
    list(visit, { url: "/v1/members", query, columns: MEMBERS, ifEmpty: "Nobody is a member yet." }),
    getAll("/v1/invitations", query),
  ]);
  const actions = may("own") && [button("Add by id…", askToAdd), button("Invite…", askToInvite, "primary")];
  return [
    heading("Members", "People who sign in with GitHub or OpenID Connect.", actions),
    people,
    card("Open invitations", table(INVITATIONS, invitations, "None.")),
  ];
}
