// For those who run it: the supervision tree, its restarts, and the nodes.

import { path } from "../lib/address.js";
import { get, may, send } from "../lib/api.js";
import { badge } from "../lib/badges.js";
import { ask, dangerous } from "../lib/dialog.js";
import { element } from "../lib/dom.js";
import { count, counted, relative, time } from "../lib/format.js";
import { live } from "../lib/live.js";
import { button, card, heading, link, quiet, table } from "../lib/parts.js";

const MOST_ACTORS = 1000;
/** Of the actors of one kind, such as tenants'. */
const MOST_OF_A_KIND = 25;

/** @typedef {{ label: string, depth: number, actor?: Actor, members?: Actor[] }} Branch */

/** Those in trouble come first, then the busiest. @param {Actor} one @param {Actor} other */
function byNeed(one, other) {
  const isWell = (/** @type {Actor} */ { state }) => Number(state === "running" || state === "idle");
  return isWell(one) - isWell(other) || other.queued - one.queued;
}

/** @param {Actor[]} actors @returns {Branch[]} */
function tree(actors) {
  const kinds = [...Map.groupBy(actors, ({ name }) => name.split(".")[0])];
  const branches = kinds.flatMap(([kind, members]) => {
    if (members[0].name === kind) return [{ label: kind, depth: 1, actor: members[0] }];
    const shown = members.length > MOST_OF_A_KIND ? members.toSorted(byNeed).slice(0, MOST_OF_A_KIND) : members;
    return [
      { label: `${kind}.*`, depth: 1, members },
      ...shown.map((actor) => ({ label: actor.name, depth: 2, actor })),
    ];
  });
  return [{ label: "supervisor", depth: 0, members: actors }, ...branches];
}

/** @param {Actor} actor */
function restarter({ name }) {
  return dangerous("Restart", name, "It is killed as a crash would kill it. No work is lost.", () =>
    send("POST", path`/v1/actors/${name}/restart`),
  );
}

/** @param {Branch} branch @param {"restarts" | "queued"} measure */
function total({ actor, members = [] }, measure) {
  return count(actor?.[measure] ?? members.reduce((sum, member) => sum + member[measure], 0));
}

/** @type {Column<Branch>[]} */
const ACTORS = [
  ["Actor", ({ label, depth }) => element("span", `branch depth-${depth}`, label), "mono"],
  ["State", ({ actor, members = [] }) => (actor ? badge(actor.state) : quiet(counted(members.length, "actor")))],
  ["Queued", (branch) => total(branch, "queued"), "number"],
  ["Restarts", (branch) => total(branch, "restarts"), "number"],
  [
    "Last failure",
    ({ actor }) => actor?.last_failure && [actor.last_failure.reason, ", ", quiet(relative(actor.last_failure.at))],
    "wraps",
  ],
  ["", ({ actor }) => actor && actor.state !== "idle" && may("operate") && restarter(actor), "number"],
];

/** @type {Column<Settings>[]} */
const NODES = [
  ["Host", (node) => [node.host, node.is_this && quiet(" (this one)")]],
  [
    "Duty",
    (node) => [
      node.on_duty ? badge("on duty", "good") : badge("standby"),
      node.file_differs && badge("its file differs", "warn"),
    ],
  ],
  ["Version", (node) => node.version, "number"],
];

/** @type {Column<LogEvent>[]} */
const RESTARTS = [
  ["Actor", ({ data }) => data.actor, "mono"],
  ["Cause", ({ data }) => data.reason],
  ["At", ({ at }) => time(at), "number"],
];

/** @type {View} */
export async function system({ signal }) {
  const draw = async () => {
    // The log cannot be read while the store is away, which is when the rest is needed most.
    const history = get("/v1/events/recent", { type: "ActorRestarted", limit: 10 }).catch(() => null);
    const [actors, nodes, restarts] = await Promise.all([
      get("/v1/actors", { limit: MOST_ACTORS }),
      get("/v1/nodes"),
      history,
    ]);
    const restartsTable = table(
      RESTARTS,
      restarts?.items ?? [],
      restarts ? "No actor has been restarted." : "The log cannot be read.",
    );
    return [
      card(
        "Supervision tree",
        table(ACTORS, tree(actors.items), ""),
        actors.next_cursor && quiet(`The first ${count(MOST_ACTORS)} by name`),
      ),
      element(
        "div",
        "halves",
        card("Latest restarts", restartsTable, link("/log", "All restarts", { type: "ActorRestarted" })),
        card("Nodes", table(NODES, nodes.items, "")),
      ),
    ];
  };
  const resume = () =>
    ask("Resume sending and retention?", "Deliveries that were sent after the backup are sent again.", {
      action: "Resume",
      submit: () => send("POST", "/v1/resume"),
    });
  const { paused } = await get("/v1/retention");
  return [
    heading(
      "System",
      "The actors of the node that answers.",
      paused && may("operate") && button("Resume…", resume, "primary"),
    ),
    await live(signal, draw),
  ];
}
