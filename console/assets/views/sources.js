// Sources: their list, and the page of each.

import { path } from "../lib/address.js";
import { get, getAll, may, scope } from "../lib/api.js";
import { badge, trustBadge } from "../lib/badges.js";
import { element, fill } from "../lib/dom.js";
import { ENABLED, RETENTION, editor, provenance } from "../lib/editor.js";
import { capitalized, words } from "../lib/format.js";
import { list } from "../lib/list.js";
import { card, copyable, heading, link, notice, prose, quiet } from "../lib/parts.js";

/** @type {[name: string, title: string, settings: string[]][]} */
const BROKERS = [
  ["redis", "Redis", ["stream", "list", "channel", "group", "body_field", "pop", "redeliver_after"]],
  ["nats", "NATS JetStream", ["stream", "subject", "group", "redeliver_after"]],
  ["amqp", "AMQP", ["queue"]],
  ["sqs", "Amazon SQS", ["region", "redeliver_after"]],
];

/** Never shown again, and kept if left blank. @type {Record<string, Partial<Field>>} */
const SEALED = {
  url: { label: "The broker's URL", kind: "secret" },
  ca: { label: "Private CA, as PEM", kind: "area" },
  client_cert: { label: "Client certificate and key, as PEM", kind: "area" },
  verify_token: { kind: "secret", hint: "The second secret, which the handshake presents." },
};

/** @returns {Promise<Provider[]>} */
async function catalog() {
  const own = {
    name: "auto",
    title: "GitHub, Gitea or custom",
    trust_mode: "signed",
    setup: "Each is told by its headers, under one secret.",
    settings: [],
  };
  const brokers = BROKERS.map(([name, title, settings]) => {
    return {
      name,
      title,
      trust_mode: "queue",
      setup: "The gateway reads the broker.",
      settings: ["url", ...settings, "event_header", "event_pointer", "ca", "client_cert"],
    };
  });
  return [...(await getAll("/v1/providers")), own, ...brokers];
}

/** @param {Configured} source */
function stateOf({ state, health }) {
  return badge(state === "active" && health ? health.status : state);
}

/** @type {View} */
export async function sources(visit) {
  const providers = await catalog();
  /** @type {Column<Configured>[]} */
  const columns = [
    ["Source", ({ id }) => link(path`/sources/${id}`, id, {}, "row-link")],
    ["State", stateOf],
    ["Trust", (source) => trustBadge(source.trust_mode)],
    ["Provider", ({ provider }) => providers.find(({ name }) => name === provider)?.title ?? provider],
    ["Tenant", ({ tenant, shared }) => (shared ? quiet("shared") : tenant)],
    ["URL", (source) => source.webhook_url, "mono quiet minor"],
  ];
  return [
    heading(
      "Sources",
      "Where webhooks come in, and brokers that are read.",
      may("own") && link("/sources", "Add a source", { new: 1 }, "button primary"),
    ),
    await list(visit, { url: "/v1/sources", query: scope(), columns, ifEmpty: "There are no sources." }),
  ];
}

/** A field for each setting that some provider takes, as the API describes it. @param {Provider[]} providers @returns {Promise<Field[]>} */
async function providerFields(providers) {
  const { properties } = (await get("/openapi.json")).components.schemas.Source;
  return [...new Set(["url", ...providers.flatMap(({ settings }) => settings)])].map((name) => ({
    name,
    label: capitalized(words(name)),
    hint: (properties[name]?.oneOf?.[0] ?? properties[name])?.description?.replaceAll("`", ""),
    ...SEALED[name],
    when: ({ provider }) => providers.some((own) => own.name === provider && own.settings.includes(name)),
  }));
}

/** @param {Provider[]} providers @param {Configured} [object] @returns {Promise<Field[]>} */
async function fieldsOf(providers, object) {
  const isOffered = (/** @type {Provider} */ own) =>
    may("operate") || own.name === object?.provider || !["open", "queue"].includes(own.trust_mode);
  const isWebhook = (/** @type {Settings} */ { provider }) => !BROKERS.some(([name]) => name === provider);
  const [section, placeholder] = ["Limits", object?.has_secret ? "Unchanged" : undefined];
  return [
    {
      name: "provider",
      label: "Provider",
      kind: "select",
      options: providers.filter(isOffered).map(({ name, title }) => [name, title]),
    },
    {
      name: "secret",
      label: "Secret",
      kind: "secret",
      placeholder,
      hint: "It is stored sealed, and never shown.",
      when: (values) => isWebhook(values) && values.provider !== "open",
    },
    { name: "tenant", label: "Tenant", placeholder: "default", when: () => may("operate") },
    ...(await providerFields(providers)),
    {
      name: "known_events",
      label: "Known events",
      kind: "lines",
      hint: "Patterns, one a line. Other types are kept and not routed.",
    },
    {
      name: "expect_every",
      label: "Expect a delivery every",
      placeholder: "1h",
      hint: "A longer silence shows it as quiet.",
    },
    ENABLED,
    {
      name: "shared",
      label: "Shared between tenants",
      kind: "check",
      when: (values) => may("operate") && isWebhook(values),
    },
    { name: "tolerance", label: "Tolerance for signed times", section, when: isWebhook },
    { name: "dedup_window", label: "Remember ids for", placeholder: "90d", section },
    { name: "max_body", label: "Largest body", placeholder: "32MiB", section },
    { name: "public_url", label: "URL as the sender has it", section, when: isWebhook },
    ...RETENTION,
  ];
}

/** @type {View} */
export async function source({ id }) {
  const { tenant, as_of } = scope();
  /** @type {[Configured | undefined, Provider[]]} */
  const [object, providers] = await Promise.all([id ? get(path`/v1/sources/${id}`, { as_of }) : undefined, catalog()]);
  const setup = element("div");
  /** @param {Settings} values */
  const changed = ({ provider }) => {
    const own = providers.find(({ name }) => name === provider);
    // Where the settings say what is signed, the trust is known only once they are saved.
    const expected = own?.settings.includes("signed_text") ? null : own?.trust_mode;
    const trust = provider === object?.provider ? object?.trust_mode : expected;
    fill(setup, own && notice("plain", trustBadge(trust), " ", prose(own.setup)));
  };
  const values = object ?? { id: tenant && `${tenant}.`, tenant, provider: "github", enabled: true };
  changed(values);
  const [fields, deleting] = [await fieldsOf(providers, object), "Its URL stops working. Its deliveries stay."];
  const mayChange = may(object && !object.webhook_url ? "operate" : "own");
  const links = object && [
    link("/rejections", "Rejections", { source: id }, "button"),
    link("/deliveries", "Deliveries", { source: id }, "button"),
  ];
  return [
    heading(id || "New source", object && provenance(object), links),
    object?.warning && notice("warn", capitalized(object.warning)),
    object?.health && card("Broker", element("p", {}, stateOf(object), " ", object.health.cause)),
    object?.webhook_url && card("URL to paste", copyable(object.webhook_url)),
    setup,
    editor({ noun: "source", collection: "/v1/sources", object, values, fields, mayChange, deleting, changed }),
  ];
}
