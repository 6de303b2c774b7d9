// What surrounds every view: the menu, the tenant, the moment that is shown, and who is signed in.

import { addressOf, currentQuery, go, hereWith } from "./lib/address.js";
import { get, may, scope, session } from "./lib/api.js";
import { ask } from "./lib/dialog.js";
import { element, fill, icon } from "./lib/dom.js";
import { fullTime } from "./lib/format.js";
import { button, link, notice } from "./lib/parts.js";
import { who } from "./lib/people.js";
import { SECTIONS } from "./sections.js";

/** The rest are reached from the list of tenants. */
const TENANTS_IN_MENU = 100;
const THEMES = ["auto", "light", "dark"];

export const main = element("main", { tabindex: -1 });
const side = element("aside", "side");
const banners = element("div", "banners");

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? THEMES[0];
fill(document.body, [
  button("Skip to the content", () => main.focus(), "skip"),
  side,
  element("div", "page", banners, main),
  element("div", { class: "toasts", role: "status" }),
]);

/** @param {import("./sections.js").Section | undefined} current @param {AbortSignal} signal */
export async function drawShell(current, signal) {
  const [tenants, { paused }] = may("read") ? await Promise.all([tenantChoices(), get("/v1/retention")]) : [[], {}];
  if (signal.aborted) return;
  const brand = link("/", [element("img", { src: "/console/assets/icon.svg", alt: "" }), "hookledger"], {}, "brand");
  const toggle = button("Menu", () => (toggle.ariaExpanded = String(toggle.ariaExpanded !== "true")), "menu-toggle");
  toggle.ariaExpanded = "false";
  fill(side, [brand, toggle, element("div", "menu", tenantPicker(tenants, current), menu(current), account())]);
  const pause =
    paused &&
    notice(
      "warn",
      "Sending and retention are paused since a restore or a repair. ",
      may("operate") && link("/system", "Resume"),
    );
  fill(banners, [pause, pastBanner(current)]);
}

/** @returns {Promise<string[]>} The empty name stands for all of them. */
async function tenantChoices() {
  if (session.roles.every(({ tenant }) => tenant)) return session.roles.map(({ tenant }) => tenant ?? "");
  /** @type {Page<Configured>} */
  const { items } = await get("/v1/tenants", { limit: TENANTS_IN_MENU });
  return [
    ...new Set([
      "",
      ...items.map(({ id }) => id),
      ...session.roles.map(({ tenant }) => tenant ?? ""),
      scope().tenant ?? "",
    ]),
  ];
}

/** @param {string[]} tenants @param {import("./sections.js").Section} [current] */
function tenantPicker(tenants, current) {
  const chosen = scope().tenant ?? "";
  const options = tenants.map((value) =>
    Object.assign(element("option", {}, value || "All tenants"), { value, selected: value === chosen }),
  );
  const change = () => go(addressOf(`/${current?.name ?? ""}`, { tenant: select.value }));
  const select = element("select", { "aria-label": "Tenant", change, disabled: tenants.length < 2 }, options);
  return select;
}

/** @param {import("./sections.js").Section} [current] */
function menu(current) {
  const groups = Map.groupBy(
    SECTIONS.filter(({ right }) => may(right)),
    ({ group }) => group,
  );
  const entries = [...groups].map(([group, sections]) => [
    element("p", {}, group),
    sections.map((section) =>
      element(
        "a",
        { href: addressOf(`/${section.name}`), "aria-current": section === current && "page" },
        icon(section.outline),
        section.title,
      ),
    ),
  ]);
  return element("nav", { "aria-label": "Sections" }, entries);
}

function account() {
  const { dataset } = document.documentElement;
  const theme = button(`Theme: ${dataset.theme}`, () => {
    dataset.theme = THEMES[(THEMES.indexOf(dataset.theme ?? "") + 1) % THEMES.length];
    localStorage.setItem("theme", dataset.theme);
    fill(theme, `Theme: ${dataset.theme}`);
  });
  const csrf = element("input", { type: "hidden", name: "csrf", value: session.csrf });
  const signOut = element(
    "form",
    { method: "post", action: "/auth/sign-out" },
    csrf,
    element("button", {}, "Sign out"),
  );
  const identity = element("p", {}, element("strong", {}, who(session.by)), element("span", "quiet", session.role));
  return element(
    "div",
    "account",
    may("read") && button("View as of…", askMoment),
    identity,
    element("div", "actions", theme, signOut),
  );
}

function askMoment() {
  ask("View as of…", "Deliveries, counts, the log and the configuration, as they were then.", {
    fields: [
      { name: "time", label: "Time", kind: "time" },
      { name: "position", label: "Or a position in the log", kind: "number" },
    ],
    action: "View",
    submit: ({ time, position }) => history.pushState(null, "", hereWith({ as_of: position ?? time })),
  });
}

/** @param {import("./sections.js").Section} [current] */
function pastBanner(current) {
  const { as_of } = currentQuery();
  if (!as_of) return null;
  const moment = /^\d+$/.test(as_of) || isNaN(Date.parse(as_of)) ? `position ${as_of}` : fullTime(as_of);
  const limit = current?.showsPast ? ". Nothing can be changed here. " : ", but this page shows only the present. ";
  return notice(
    "busy",
    "Viewing as of ",
    element("strong", {}, moment),
    limit,
    element("a", { href: hereWith({ as_of: null }) }, "Back to now"),
  );
}
