// Before the first delivery: where to send it, and a wait for it.

import { path } from "../lib/address.js";
import { get, may, oneTenant, scope } from "../lib/api.js";
import { trustBadge } from "../lib/badges.js";
import { element } from "../lib/dom.js";
import { relative, words } from "../lib/format.js";
import { live } from "../lib/live.js";
import { card, copyable, heading, link, notice, prose } from "../lib/parts.js";
import { endpointButton } from "./endpoint.js";

const MOST_URLS = 5;

/** @param {AbortSignal} signal @param {() => void} arrived */
export async function welcome(signal, arrived) {
  const { tenant } = scope();
  /** @type {Page<Configured>} */
  const { items } = await get("/v1/sources", { tenant });
  const urls = items.filter((source) => source.state === "active" && source.webhook_url).slice(0, MOST_URLS);
  const shown = urls.map(({ id, trust_mode, webhook_url }) => [
    element("p", {}, link(path`/sources/${id}`, id), " ", trustBadge(trust_mode)),
    copyable(webhook_url),
  ]);
  const advice = urls.length
    ? "Paste a URL, with its secret, into the sender's webhook settings."
    : "No source is taking webhooks yet.";
  const actions = may("own") && [
    !urls.length && endpointButton(oneTenant()),
    link("/sources", "Add a source", { new: 1 }, "button"),
  ];
  const wait = async () => {
    const [stats, rejections] = await Promise.all([
      get("/v1/stats", { tenant }),
      get("/v1/rejections", { tenant, limit: 1 }),
    ]);
    if (stats.deliveries.total && !signal.aborted) arrived();
    const [last] = rejections.items;
    return [
      element("p", "waiting", element("span", "pulse", "Waiting for the first request")),
      last &&
        notice("warn", "A request was rejected ", relative(last.at), `: ${words(last.reason)}. `, prose(last.hint)),
    ];
  };
  const content = element("div", "stack", element("p", {}, advice), shown, element("div", "actions", actions));
  return [
    heading("Nothing received yet"),
    element("div", "stack narrow", card("Send the first webhook", content), await live(signal, wait)),
  ];
}
