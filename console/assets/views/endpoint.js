// A tenant's own endpoint, and its secret.

import { path } from "../lib/address.js";
import { Problem, get, may, scope, send } from "../lib/api.js";
import { badge } from "../lib/badges.js";
import { ask, reveal } from "../lib/dialog.js";
import { element } from "../lib/dom.js";
import { button, card, copyable } from "../lib/parts.js";

/** @param {string} tenant @param {boolean} [hasSecret] */
export function endpointButton(tenant, hasSecret) {
  /** @param {Settings} order */
  const submit = async (order) =>
    reveal("The endpoint's secret", (await send("POST", path`/v1/tenants/${tenant}/secret`, order)).secret);
  if (!hasSecret) {
    const about = `The tenant ${tenant} gets a URL that takes GitHub, Gitea and custom webhooks, under one secret.`;
    return button(
      "Create an endpoint",
      () => ask("Create an endpoint?", about, { action: "Create", submit }),
      "primary",
    );
  }
  /** @type {Field[]} */
  const fields = [
    { name: "grace", label: "Keep the old secret working for", placeholder: "1h", hint: "If blank, it stops at once." },
  ];
  const about = "Senders are rejected until they have the new secret.";
  return button("Regenerate the secret", () =>
    ask("Regenerate the secret?", about, { fields, action: "Regenerate", isDangerous: true, submit }),
  );
}

/** @param {string} tenant */
export async function endpointCard(tenant) {
  /** @type {Configured | undefined} */
  const source = await get(path`/v1/sources/${tenant}`, { as_of: scope().as_of }).catch((error) => {
    if (!(error instanceof Problem && error.code === "not_found")) throw error;
  });
  const content = source
    ? [
        element("p", {}, badge(source.state), " It takes GitHub, Gitea and custom webhooks, under one secret."),
        copyable(source.webhook_url),
      ]
    : element("p", "quiet", "This tenant has no endpoint of its own yet.");
  return card(
    "Endpoint",
    element("div", "stack", content),
    may("own") && source?.origin !== "file" && endpointButton(tenant, source?.has_secret),
  );
}
