// States and trust, each always in words as well as in colour.

import { element, icon } from "./dom.js";
import { words } from "./format.js";

/** @type {[Tone, string[]][]} */
const TONES = [
  [
    "good",
    [
      "processed",
      "delivered",
      "active",
      "available",
      "running",
      "finished",
      "reading",
      "matched",
      "recovered",
      "closed",
    ],
  ],
  ["busy", ["pending", "connecting", "requested"]],
  [
    "warn",
    ["unknown", "degraded", "paused", "restarting", "quiet", "no_secret", "half_open", "undecided", "left_the_file"],
  ],
  [
    "bad",
    [
      "failed",
      "unavailable",
      "misconfigured",
      "down",
      "unreachable",
      "lost",
      "open",
      "damaged",
      "reauthorization_required",
    ],
  ],
];

/** @type {Record<string, [outline: string, meaning: string]>} */
const TRUST = {
  signed: ["M12 3l8 3v6c0 4-3 8-8 9-5-1-8-5-8-9V6zM8.5 12l2.5 2.5 4.5-5", "The sender's signature was verified."],
  token: ["M11 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0h10v4M17 12v3", "The sender knew a token. Nothing vouches for the body."],
  queue: ["M4 7h16M4 12h16M4 17h10", "Read from a broker. Whoever can publish there could have sent it."],
  open: ["M12 4l9 16H3zM12 10v4M12 17v.1", "Not checked at all. Anyone could have sent it."],
};

/** @param {string} state @param {Tone} [tone] */
export function badge(state, tone = TONES.find(([, states]) => states.includes(state))?.[0]) {
  return element("span", `badge ${tone ?? "plain"}`, words(state));
}

/** @param {string | null} mode A source has none if its provider is not in this build. */
export function trustBadge(mode) {
  if (!mode) return null;
  const [outline, title] = TRUST[mode];
  return element("span", { class: `trust trust-${mode}`, title }, icon(outline), mode);
}

/** @param {string} mode */
export function trustMeaning(mode) {
  return TRUST[mode][1];
}

/** @param {Health} health */
export function healthBadge({ status, code }) {
  return [badge(status), code && code !== status && element("span", "quiet aside", words(code))];
}
