// GitHub Apps, and the recovery of the webhooks that they missed.

import { path } from "../lib/address.js";
import { get, may, send } from "../lib/api.js";
import { badge } from "../lib/badges.js";
import { element } from "../lib/dom.js";
import { anyOf, filters } from "../lib/form.js";
import { count, relative, time } from "../lib/format.js";
import { list } from "../lib/list.js";
import { live } from "../lib/live.js";
import { button, card, facts, heading, link, quiet, toast } from "../lib/parts.js";

/** @type {Column<Settings>[]} */
const APPS = [
  ["App", ({ id }) => link(path`/apps/${id}`, id, {}, "row-link")],
  ["Source", (app) => app.source],
  ["New installations go to", (app) => app.tenant ?? (app.auto_tenants ? "A tenant of their own" : quiet("nobody"))],
  ["Signs people in", (app) => (app.signs_in ? "yes" : "no")],
  ["Added", (app) => time(app.created_at), "number"],
];

/** @type {Column<Settings>[]} */
const MISSED = [
  [
    "GitHub's id",
    ({ external_id, delivery }) => (delivery ? link(path`/deliveries/${delivery}`, external_id) : external_id),
    "clipped mono",
  ],
  ["State", (missed) => [badge(missed.state), missed.refused && quiet(` GitHub answered ${missed.refused}`)]],
  ["Asked for", (missed) => count(missed.attempts), "number"],
  ["First sent", (missed) => time(missed.delivered_at), "number"],
];

/** @type {View} */
export async function apps(visit) {
  const add = may("operate") && element("a", { class: "button primary", href: "/auth/setup" }, "Make an App");
  return [
    heading("GitHub Apps", "What an App fails to deliver is asked for again.", add),
    await list(visit, { url: "/v1/apps", columns: APPS, ifEmpty: "There is no App." }),
  ];
}

/** @type {View} */
export async function app(visit) {
  const url = path`/v1/apps/${visit.id}/recovery`;
  const summary = async () => {
    const { round, recovered, requested, lost } = await get(url, { limit: 1 });
    const rows = facts([
      ["Last round", round.ended_at ? relative(round.ended_at) : "None yet"],
      ["Its error", round.error],
      ["Next round", relative(round.next_at)],
      ["In seven days", `${count(recovered)} recovered, ${count(requested)} requested, ${count(lost)} lost`],
    ]);
    return card("Recovery", rows);
  };
  const actions = may("operate") && [
    element("a", { class: "button", href: path`/auth/github/apps/${visit.id}/install` }, "Install"),
    button("Look now", () => send("POST", url).then(() => toast("It is looking for missed webhooks.")), "primary"),
  ];
  return [
    heading(`App ${visit.id}`, null, actions),
    await live(visit.signal, summary),
    filters([anyOf("state", "State", ["requested", "recovered", "lost"])], visit.query),
    await list(visit, {
      url,
      query: { state: visit.query.state },
      columns: MISSED,
      title: "Missed webhooks",
      ifEmpty: "None.",
    }),
  ];
}
