// One delivery.

import { path } from "../lib/address.js";
import { get, may, scope, send } from "../lib/api.js";
import { badge, trustBadge, trustMeaning } from "../lib/badges.js";
import { ask } from "../lib/dialog.js";
import { element, fill, saveFile } from "../lib/dom.js";
import { count, fullTime, relative, size, time, words } from "../lib/format.js";
import { live } from "../lib/live.js";
import { button, card, code, facts, heading, link, notice, quiet, table, toast } from "../lib/parts.js";
import { REACH, reachOf } from "./bulk.js";
import { eventName } from "./deliveries.js";
import { explanations } from "./explanations.js";
import { curlButton, payloadCard, payloadReader } from "./payload.js";
import { askToHold } from "./retention.js";
import { historyFollower, timeline } from "./timeline.js";

/** @type {View} */
export async function delivery({ id, signal }) {
  const [url, { as_of }] = [path`/v1/deliveries/${id}`, scope()];
  const follow = historyFollower(url);
  let events = await follow();
  /** @type {Delivery} */
  let shown = await get(url, { as_of });
  const [read, top] = [payloadReader(shown), element("div", "stack")];
  const progress = async () => {
    const [earlier, later] = [events, await follow()];
    // The detail opens the sealed part, so it is asked for again only when something has happened.
    if (later.slice(earlier.length).some(({ type }) => type !== "PayloadRead")) {
      shown = await get(url, { as_of });
      fill(top, masthead(shown, url, read));
    }
    events = later;
    return [shown.targets.length > 0 && targets(shown), card("Timeline", timeline(events))];
  };
  const [routes, proof, status] = await Promise.all([
    explanations(shown, events),
    proofCard(shown),
    live(signal, progress),
  ]);
  const left = element("div", "stack", payloadCard(shown, read), requestCard(shown), routes);
  return [
    fill(top, masthead(shown, url, read)),
    element("div", "split", left, element("div", "stack", status, details(shown), proof)),
  ];
}

/** @param {Delivery} shown @param {string} url @param {import("./payload.js").Reader} read */
function masthead(shown, url, read) {
  const isStored = shown.payload_state !== "erased";
  /** @param {Settings} values */
  const replay = async (values) => {
    await send("POST", `${url}/replay`, reachOf(values));
    toast("It is on its way again.");
  };
  const askToReplay = () =>
    ask("Replay this delivery?", "It goes through today's routes.", {
      fields: REACH,
      action: "Replay",
      submit: replay,
    });
  const askToErase = () =>
    ask("Erase this payload?", "Its body, headers and address are destroyed for good. Its events stay in the log.", {
      fields: [{ name: "reason", label: "Reason" }],
      action: "Erase",
      isDangerous: true,
      submit: (order) => send("DELETE", `${url}/payload`, order),
    });
  const actions = isStored && [
    shown.headers && curlButton(shown, read),
    may("operate") && button("Hold…", () => askToHold(shown.id)),
    may("own") && button("Erase…", askToErase, "danger"),
    may("steer") && shown.status !== "pending" && button("Replay…", askToReplay, "primary"),
  ];
  const about = element("span", "badges", badge(shown.status), trustBadge(shown.trust_mode), code(shown.id));
  return [heading(eventName(shown), about, actions), outcome(shown)];
}

/** @param {Delivery} shown */
function outcome({ status, failure, targets, trust_mode, next_step, next_at }) {
  return [
    trust_mode === "open" && notice("bad", trustMeaning(trust_mode)),
    failure && status === "failed" && notice("bad", `It failed: ${words(failure)}.`),
    next_at && notice("busy", `Its next step is to ${next_step}, due `, time(next_at), "."),
    status === "processed" && !targets.length && notice("plain", "No route sent it anywhere."),
    status === "unknown" && notice("warn", "Its type is not among the source's known events, so it was not routed."),
    status === "ignored" && notice("plain", "No tenant is bound to its installation or owner, so it was not routed."),
  ];
}

/** @param {Delivery} shown */
function targets({ targets, tenant }) {
  /** @type {Column<Delivery["targets"][0]>[]} */
  const columns = [
    ["Target", ({ target }) => link(path`/targets/${target}`, target, { tenant })],
    ["Status", (send) => [badge(send.status), send.next_at && element("span", "quiet aside", relative(send.next_at))]],
    ["Tries", (send) => send.tries, "number"],
    ["Answer", (send) => send.last_status ?? words(send.last_error ?? ""), "number"],
  ];
  return card("Targets", table(columns, targets, ""));
}

/** @param {Delivery} shown */
function details(shown) {
  const rows = facts([
    ["Received", fullTime(shown.received_at)],
    [
      "Source",
      [
        link("/deliveries", shown.source, { source: shown.source }),
        shown.provider !== shown.source && quiet(` (${shown.provider})`),
      ],
    ],
    ["Tenant", shown.tenant],
    ["Trust", [trustMeaning(shown.trust_mode), element("small", {}, shown.verify_detail)]],
    ["Sender's id", shown.external_id && code(shown.external_id)],
    ["Address", shown.source_ip],
    ["Size", size(shown.payload_size)],
    ["SHA-256", shown.payload_sha256 && code(shown.payload_sha256)],
    ["Attempts", count(shown.attempts)],
    ["Duplicates", count(shown.duplicates)],
  ]);
  return card("Details", rows);
}

/** @param {Delivery} shown */
function requestCard({ headers, query }) {
  if (!headers) return null;
  /** @type {[string, Child][]} */
  const rows = Object.entries(headers).map(([name, value]) => [
    name,
    value === "«redacted»" ? quiet(value) : value || quiet("(empty)"),
  ]);
  return [card("Headers", facts(rows, "mono")), query && card("Query", element("p", "mono as-written", query))];
}

/** @param {Delivery} shown */
async function proofCard({ id }) {
  const proof = await get(path`/v1/deliveries/${id}/proof`);
  const rows = facts([
    ["Event", `${count(proof.position)} of ${count(proof.size)}`],
    ["Signed root", code(proof.checkpoint.split("\n")[2])],
    ["Check it with", code("hookledger verify --proof FILE --key KEY")],
  ]);
  return card(
    "Proof",
    rows,
    button("Download the proof", () => saveFile(JSON.stringify(proof), `${id}.proof.json`)),
  );
}
