// The form of a target.

import { may } from "../lib/api.js";
import { ENABLED } from "../lib/editor.js";

/** @type {Record<string, Field[]>} */
const AUTH = {
  bearer: [{ name: "auth.bearer", label: "Token", kind: "secret" }],
  basic: [
    { name: "auth.basic.username", label: "User name" },
    { name: "auth.basic.password", label: "Password", kind: "secret" },
  ],
  header: [
    { name: "auth.header.name", label: "Header" },
    { name: "auth.header.value", label: "Value", kind: "secret" },
  ],
  oauth: [
    { name: "auth.oauth.token_url", label: "Token URL" },
    {
      name: "auth.oauth.authorize_url",
      label: "Authorization URL",
      hint: "With it a person connects an account; without, it is client credentials.",
    },
    { name: "auth.oauth.revoke_url", label: "Revocation URL" },
    { name: "auth.oauth.client_id", label: "Client id" },
    { name: "auth.oauth.client_secret", label: "Client secret", kind: "secret" },
    { name: "auth.oauth.scopes", label: "Scopes", kind: "lines" },
  ],
};

/** @param {string[]} kinds @returns {(values: Settings) => boolean} */
function of(...kinds) {
  return ({ kind }) => kinds.includes(kind);
}

const isHttp = of("http");
/** @param {Settings} values */
const isPushed = ({ kind }) => kind !== "pull";

/** @param {string} section @param {Field[]} fields */
function within(section, fields) {
  return fields.map((field) => ({ ...field, section }));
}

/** @param {Configured} [object] @returns {Field[]} */
export function targetFields(object) {
  const kept = object && "Unchanged";
  const credentials = Object.entries(AUTH).flatMap(([scheme, fields]) =>
    fields.map((field) => ({
      ...field,
      when: (/** @type {Settings} */ values) => isHttp(values) && values.$auth === scheme,
    })),
  );
  return [
    {
      name: "kind",
      label: "Kind",
      kind: "select",
      options: [
        ["http", "HTTP"],
        ["pull", "Pulled by a consumer"],
        ["discord", "Discord"],
        ["slack", "Slack"],
        ["telegram", "Telegram"],
      ],
    },
    {
      name: "url",
      label: "URL",
      placeholder: kept ?? "https://",
      hint: object && "A new URL needs its authentication, CA and probe given again.",
      when: of("http", "discord", "slack"),
    },
    { name: "token", label: "Bot token", kind: "secret", placeholder: kept, when: of("discord", "telegram") },
    { name: "channel", label: "Channel id", hint: "For a bot, in place of a webhook's URL.", when: of("discord") },
    { name: "thread", label: "Thread id", when: of("discord") },
    { name: "chat", label: "Chat", placeholder: "An id, or @name", when: of("telegram") },
    { name: "topic", label: "Topic id", when: of("telegram") },
    {
      name: "notices",
      label: "Besides what routes send it",
      kind: "checks",
      options: [
        ["summary", "A line for each delivery"],
        ["alerts", "Alerts"],
      ],
      when: of("discord", "slack", "telegram"),
    },
    {
      name: "secret",
      label: "Signing secret",
      kind: "secret",
      placeholder: object?.has_secret ? kept : "whsec_…",
      when: isHttp,
    },
    {
      name: "sign_as",
      label: "Sign as",
      kind: "select",
      options: [
        ["standard", "Standard Webhooks"],
        ["provider", "The provider that sent it"],
      ],
      when: isHttp,
    },
    ENABLED,
    {
      name: "allow_private",
      label: "Allow private addresses and plain HTTP",
      kind: "check",
      when: (values) => isPushed(values) && (may("operate") || object?.allow_private === true),
    },
    ...within("Authentication", [
      {
        name: "$auth",
        label: "Scheme",
        kind: "select",
        options: [["", kept ?? "None"], ...Object.keys(AUTH)],
        when: isHttp,
      },
      ...credentials,
      { name: "ca", label: "Private CA, as PEM", kind: "area", placeholder: kept, when: isHttp },
    ]),
    ...within("Retries and pace", [
      { name: "retry", label: "Waits between tries", kind: "words", placeholder: "5s, 30s, 2m, …" },
      { name: "retry_on", label: "Also retry on", kind: "words", placeholder: "404, 409", when: isPushed },
      { name: "timeout", label: "Timeout", placeholder: "30s", when: isPushed },
      { name: "concurrency", label: "Tries at once", kind: "number", when: isPushed },
      { name: "rate", label: "Rate", placeholder: "10/s" },
      { name: "overdue_after", label: "Report work as overdue after" },
      { name: "order_by", label: "Keep in order by", hint: "A route's key, such as repo, or a JSON pointer." },
      { name: "probe", label: "Path to probe", placeholder: kept ?? "/health", when: isHttp },
      { name: "idempotent", label: "A repeated try does no harm", kind: "check" },
      { name: "follow_redirects", label: "Follow redirects", kind: "check", when: isHttp },
    ]),
    ...within("Template", [
      {
        name: "template",
        label: "Template",
        kind: "area",
        hint: "MiniJinja that gives JSON. Without it the body goes as it came.",
      },
    ]),
  ];
}
