// A delivery's events, in words.

import { get, getAll, scope } from "../lib/api.js";
import { element } from "../lib/dom.js";
import { count, counted, time, words } from "../lib/format.js";
import { quiet } from "../lib/parts.js";
import { who } from "../lib/people.js";

const MOST_ENTRIES = 200;

/** Each call gives the whole history, and fetches only what is new. @param {string} url */
export function historyFollower(url) {
  /** @type {LogEvent[]} */
  let events = [];
  return async () => {
    const { as_of } = scope();
    const last = as_of ? (await get("/v1/stats", scope())).projected : Infinity;
    const later = await getAll(`${url}/events`, { cursor: events.at(-1)?.position });
    return (events = [...events, ...later.filter(({ position }) => position <= last)]);
  };
}

/** @typedef {[tone: Tone, title: string, note?: Child]} Entry */

/** @param {Settings} tried @returns {Entry} */
function tryEntry({ outcome, number, target, status, category, duration_ms, next_at }) {
  const answer = status ? `HTTP ${status}` : words(category ?? outcome);
  const tone = outcome === "delivered" ? "good" : outcome === "failed" ? "bad" : "warn";
  return [
    tone,
    `Try ${number} of ${target}: ${answer}`,
    [`${count(duration_ms)} ms`, next_at && [", next at ", time(next_at)]],
  ];
}

/** @type {Record<string, (data: Settings, by: string) => Entry>} */
const ENTRIES = {
  DeliveryReceived: ({ source, verify_detail }) => ["busy", `Received from ${source}`, verify_detail],
  DeliveryDuplicated: ({ count, variant, requeued }) => [
    "plain",
    `Came again, ${counted(count, "time")}`,
    [variant && "With another body. ", requeued && "Queued again."],
  ],
  DeliveryRouted: ({ targets }) => [
    "busy",
    `Routed to ${targets.map((/** @type {Settings} */ own) => own.target).join(", ")}`,
  ],
  SendStarted: ({ target }) => ["plain", `Began a try of ${target}`],
  SendTried: tryEntry,
  SendAbandoned: ({ target, reason }) => ["bad", `Gave up on ${target}`, words(reason)],
  DeliveryProcessed: ({ targets }) => ["good", "Processed", !targets.length && "With no targets"],
  DeliveryFailed: ({ reason, route }) => ["bad", "Failed", [words(reason), route && `, in the route ${route}`]],
  DeliveryReplayed: (_, by) => ["busy", "Replayed", ["By ", who(by)]],
  PayloadRead: (_, by) => ["plain", "Payload read", ["By ", who(by)]],
  PayloadErased: ({ cause }, by) => [
    "warn",
    "Payload erased",
    cause === "retention" ? "By retention" : ["By ", who(by)],
  ],
};

/** One reader's reads in a row are one entry. @param {LogEvent[]} events */
export function timeline(events) {
  /** @type {LogEvent[][]} */
  const runs = [];
  for (const event of events) {
    const run = runs.at(-1);
    if (event.type === "PayloadRead" && run?.[0].type === event.type && run[0].by === event.by) run.push(event);
    else runs.push([event]);
  }
  const entries = runs.slice(-MOST_ENTRIES).map((run) => {
    const { type, data, by, at } = run[run.length - 1];
    const [tone, title, note] = ENTRIES[type]?.(data, by) ?? ["plain", type];
    return element(
      "li",
      tone,
      element("div", {}, title, run.length > 1 && ` ${run.length} times`, element("small", {}, note)),
      quiet(time(at)),
    );
  });
  const hidden =
    runs.length > MOST_ENTRIES &&
    element("li", "plain", `${counted(runs.length - MOST_ENTRIES, "earlier entry", "earlier entries")} left out`);
  return element("ol", "timeline", hidden, entries);
}
