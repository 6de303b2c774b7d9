// API tokens.

import { path } from "../lib/address.js";
import { may, oneTenant, scope, send } from "../lib/api.js";
import { badge } from "../lib/badges.js";
import { ask, dangerous, reveal } from "../lib/dialog.js";
import { element } from "../lib/dom.js";
import { time } from "../lib/format.js";
import { list } from "../lib/list.js";
import { button, heading, quiet } from "../lib/parts.js";
import { roleFields } from "./members.js";

/** @param {Settings} token */
function revoker({ id, name }) {
  return dangerous("Revoke", `the token ${name}`, "Whatever uses it is shut out at once.", () =>
    send("DELETE", path`/v1/tokens/${id}`),
  );
}

/** @type {Column<Settings>[]} */
const COLUMNS = [
  ["Name", (token) => [token.name ?? quiet("erased"), element("small", "mono", token.id)], "clipped"],
  ["Role", (token) => [badge(token.role), token.target && quiet(` of ${token.target}`)]],
  ["Tenant", (token) => token.tenant ?? quiet("all")],
  ["Issued", (token) => time(token.changed.at)],
  ["Expires", (token) => (token.expires ? time(token.expires) : quiet("never"))],
  ["", (token) => may("own") && revoker(token), "number"],
];

function askToIssue() {
  ask("Issue a token", "It is shown once, and only its hash is stored.", {
    fields: [
      { name: "name", label: "Name", required: true },
      ...roleFields(["viewer", "admin", "owner", "consumer"], ["auditor", "metrics", "operator"]),
      {
        name: "target",
        label: "Pull target",
        hint: "It may be left out if the tenant has just one.",
        when: ({ role }) => role === "consumer",
      },
      { name: "expires", label: "Good for", placeholder: "90d", hint: "If blank, it never expires." },
    ],
    values: { tenant: oneTenant() },
    action: "Issue",
    submit: async (order) => reveal("The new token", (await send("POST", "/v1/tokens", order)).token),
  });
}

/** @type {View} */
export async function tokens(visit) {
  return [
    heading("Tokens", "For programs that call the API.", may("own") && button("Issue a token…", askToIssue, "primary")),
    await list(visit, { url: "/v1/tokens", query: scope(), columns: COLUMNS, ifEmpty: "No token has been issued." }),
  ];
}
