// Why each route matched a delivery or did not.

import { path } from "../lib/address.js";
import { get, scope } from "../lib/api.js";
import { badge } from "../lib/badges.js";
import { element, fill } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { button, card, code, link, table } from "../lib/parts.js";
import { patternsOf } from "./routes.js";

const ROUTINGS = ["DeliveryRouted", "DeliveryProcessed", "DeliveryFailed"];

/** @type {Record<string, string>} */
const CAUSES = {
  open: "An open source's deliveries go only to routes that name it",
  disabled: "It is not enabled",
  stop: "An earlier route matched, and stops the rest",
  fallback: "It is a fallback, and an ordinary route matched",
  failure: "An earlier route failed",
};

/** @param {Explanation} explanation @returns {Child} */
function why({ verdict, cause, settings }) {
  if (verdict === "matched")
    return settings.targets.length ? `Sends to ${settings.targets.join(", ")}` : "It names no target";
  if (!cause) return "It depends on the payload, which cannot be read";
  if (verdict === "failed") return `Its rule could not be evaluated: ${words(cause)}`;
  if (cause === "when") return ["This is false: ", code(settings.when)];
  if (cause === "exclude") return ["Excluded by ", patternsOf(settings.exclude)];
  return CAUSES[cause] ?? [`The ${cause} does not match `, code(settings.match[cause].join(", "))];
}

/** The position of the event that last routed it. @param {LogEvent[]} events */
function routedAt(events) {
  const round = events.slice(
    events.findLastIndex(({ type, data }) => type === "DeliveryReplayed" || data.requeued) + 1,
  );
  return round.find(({ type }) => ROUTINGS.includes(type))?.position;
}

/** @param {Delivery} delivery @param {LogEvent[]} events */
export async function explanations({ id, tenant }, events) {
  if (!tenant) return null;
  const [routed, place] = [routedAt(events), element("div")];
  /** @type {Column<Explanation>[]} */
  const columns = [
    ["Route", ({ route }) => link(path`/routes/${route}`, route, { tenant })],
    ["Verdict", ({ verdict }) => badge(verdict)],
    ["Why", why, "wraps"],
  ];
  /** @param {number} [position] @returns {Promise<HTMLElement>} */
  const draw = async (position) => {
    const { routes } = await get(path`/v1/deliveries/${id}/routes`, { as_of: position ?? scope().as_of });
    const other =
      routed &&
      button(position ? "Try today's routes" : "Show them as they were", () => draw(position ? undefined : routed));
    const title = position ? "Routes, when it was routed" : "Routes, as they are";
    return fill(
      place,
      card(
        title,
        table(columns, routes, position ? "There were no routes." : "There are no routes."),
        !scope().as_of && other,
      ),
    );
  };
  return draw(routed);
}
