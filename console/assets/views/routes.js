// Routes: their list, and the page of each, on which it is tried against history as it is edited.

import { path, withQuery } from "../lib/address.js";
import { get, getAll, may, oneTenant, scope, send } from "../lib/api.js";
import { badge } from "../lib/badges.js";
import { element, fill } from "../lib/dom.js";
import { ENABLED, editor, provenance } from "../lib/editor.js";
import { capitalized, count, messageOf, size, words } from "../lib/format.js";
import { block, button, card, code, heading, link, nothing, notice, quiet, table } from "../lib/parts.js";
import { otherTenants } from "./tenants.js";

const KEYS = ["source", "event", "action", "repo", "actor", "branch", "keyword"];
const TRIED_DELIVERIES = 20;
const TYPING_PAUSE_MILLISECONDS = 700;
const PREVIEW_CHARACTERS = 2000;

/** @param {Record<string, string[]>} filter */
export function patternsOf(filter) {
  return Object.entries(filter).map(([key, patterns]) =>
    element("span", "pattern", quiet(key), " ", code(patterns.join(", "))),
  );
}

/** @param {Configured} route */
function ruleOf({ match, exclude, when }) {
  const [matches, exclusions] = [patternsOf(match), patternsOf(exclude)];
  return [
    matches.length ? matches : "Everything ",
    exclusions.length > 0 && [" except ", exclusions],
    when && patternsOf({ when: [when] }),
  ];
}

/** @type {View} */
export async function routes() {
  const all = await getAll(path`/v1/tenants/${oneTenant()}/routes`, { as_of: scope().as_of });
  all.sort((one, other) => one.fallback - other.fallback || one.order - other.order);
  /** @type {Column<Configured>[]} */
  const columns = [
    ["Route", ({ id }) => link(path`/routes/${id}`, id, {}, "row-link")],
    [
      "State",
      (route) =>
        element(
          "span",
          "badges",
          badge(route.state),
          route.stop && badge("stops"),
          route.fallback && badge("fallback"),
        ),
    ],
    ["Takes", ruleOf, "wraps"],
    ["Sends to", (route) => route.targets.join(", ") || quiet("nowhere"), "clipped"],
  ];
  const add = may("steer") && link("/routes", "Add a route", { new: 1 }, "button primary");
  return [
    heading(
      "Routes",
      `Which deliveries of the tenant ${oneTenant()} go to which targets, in the order that they are tried.`,
      add,
    ),
    await otherTenants("/routes"),
    card(null, table(columns, all, "This tenant has no routes, so its deliveries are stored and sent nowhere.")),
  ];
}

/** @param {string[]} targets @returns {Field[]} */
function fieldsOf(targets) {
  /** @param {string} filter @param {string} key @param {string} [section] @returns {Field} */
  const patterns = (filter, key, section) => ({
    name: `${filter}.${key}`,
    label: filter === "match" ? capitalized(key) : `Not ${key}`,
    kind: "lines",
    section,
  });
  return [
    {
      name: "targets",
      label: "Send to",
      kind: "checks",
      options: targets,
      hint: targets.length ? undefined : "This tenant has no targets yet.",
    },
    { ...patterns("match", "source"), placeholder: "Any", hint: "One pattern a line: plain, a glob or a /regex/." },
    { ...patterns("match", "event"), placeholder: "Any" },
    {
      name: "when",
      label: "Condition",
      kind: "area",
      placeholder: "body.amount > 100",
      hint: "CEL, over body, headers, source, event and action.",
    },
    ENABLED,
    ...KEYS.slice(2).map((key) => patterns("match", key, "Match more")),
    ...KEYS.map((key) => patterns("exclude", key, "Exclude")),
    { name: "order", label: "Order", kind: "number", placeholder: "0", hint: "Lower comes first.", section: "Order" },
    { name: "stop", label: "Once it matches, try no later route", kind: "check", section: "Order" },
    { name: "fallback", label: "Try it only if no ordinary route matched", kind: "check", section: "Order" },
    { name: "template", label: "Template", kind: "area", hint: "MiniJinja that gives JSON.", section: "Template" },
  ];
}

/** @param {Settings[]} items */
function trialTable(items) {
  /** @param {Settings} sent */
  const preview = ({ target, body, body_size }) =>
    element(
      "details",
      {},
      element("summary", {}, `${target}, ${size(body_size)}`),
      block(body.slice(0, PREVIEW_CHARACTERS)),
    );
  /** @type {Column<Settings>[]} */
  const columns = [
    ["Delivery", (item) => link(path`/deliveries/${item.delivery}`, item.event_type ?? "(no type)"), "clipped"],
    ["Verdict", ({ error, matched }) => badge(error ? "failed" : matched ? "matched" : "not_matched")],
    ["Would send", ({ error, sends }) => (error ? words(error) : sends.map(preview)), "wraps"],
  ];
  const summary = `It matches ${count(items.filter(({ matched }) => matched).length)} of the latest ${count(items.length)}.`;
  return [
    items.length > 0 && element("p", { role: "status" }, summary),
    table(columns, items, "There is no delivery to try it on."),
  ];
}

/** One trial runs at a time, and the last edit is always tried. @param {string} collection @param {Settings} first @param {AbortSignal} signal */
function trial(collection, first, signal) {
  const place = element(
    "div",
    "trial",
    nothing(
      "Edit the route to see what it would have taken. Nothing is sent, and the payloads that it opens are on record.",
    ),
  );
  let [latest, timer, turn] = [first, 0, Promise.resolve()];
  const run = () => {
    const values = latest;
    turn = turn.then(async () => {
      if (values !== latest || signal.aborted) return;
      const tested = send("POST", withQuery(`${collection}/draft/test`, { limit: TRIED_DELIVERIES }), values);
      fill(
        place,
        await tested.then(
          ({ items }) => trialTable(items),
          (error) => notice("warn", messageOf(error)),
        ),
      );
    });
    return turn;
  };
  /** @param {Settings} values */
  const changed = (values) => {
    latest = values;
    clearTimeout(timer);
    timer = setTimeout(run, TYPING_PAUSE_MILLISECONDS);
  };
  return { changed, panel: card("Tried against history", place, button("Try now", run)) };
}

/** @type {View} */
export async function route({ id, signal }) {
  const [base, { as_of }] = [path`/v1/tenants/${oneTenant()}`, scope()];
  const collection = `${base}/routes`;
  /** @type {[Configured | undefined, Configured[]]} */
  const [object, targets] = await Promise.all([
    id ? get(collection + path`/${id}`, { as_of }) : undefined,
    getAll(`${base}/targets`, { as_of }),
  ]);
  /** @type {Settings} */
  const values = object ?? { enabled: true, targets: [] };
  const { changed, panel } = trial(collection, values, signal);
  const fields = fieldsOf([...new Set([...targets.map(({ id }) => id), ...values.targets])]);
  const settings = editor({
    noun: "route",
    collection,
    object,
    values,
    fields,
    mayChange: may("steer"),
    deleting: "What it has routed still goes.",
    changed,
  });
  return [
    heading(id || "New route", object ? provenance(object) : `For the tenant ${oneTenant()}`),
    may("steer") ? element("div", "halves", settings, panel) : settings,
  ];
}
