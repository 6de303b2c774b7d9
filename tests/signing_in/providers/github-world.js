// What the stand-in for GitHub knows: accounts, Apps, installations and the webhooks that it has tried to send.
import { createHmac, generateKeyPairSync, randomBytes, randomUUID } from "node:crypto";

export const accounts = {
  alice: { id: 101, type: "User" },
  bob: { id: 102, type: "User" },
  carol: { id: 103, type: "User" },
  acme: { id: 201, type: "Organization", roles: { alice: "admin", bob: "member" } },
  globex: { id: 202, type: "Organization", roles: { bob: "admin" } },
};
export const apps = new Map();
export const installations = new Map();
export const secrets = [];
let [nextInstallation, nextAttempt] = [5001, 3804004623172239366n];

export function secret() {
  secrets.push(randomBytes(20).toString("hex"));
  return secrets.at(-1);
}

export const account = (login) => ({ login, id: accounts[login].id, type: accounts[login].type });

export function makeApp(manifest, hasWebhookSecret = true) {
  const id = 9001 + apps.size;
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const pem = privateKey.export({ type: "pkcs1", format: "pem" });
  secrets.push(pem.split("\n")[9]);
  const webhook_secret = hasWebhookSecret ? secret() : null;
  const credentials = { id, pem, client_id: `Iv23li${id}`, client_secret: secret(), webhook_secret };
  apps.set(id, { id, manifest, publicKey, credentials, attempts: [] });
  return apps.get(id);
}

export function install(app, login) {
  const installation = { id: nextInstallation++, app_id: app.id, account: account(login) };
  installations.set(installation.id, { installation, isDeleted: false });
  return installation.id;
}

// One try, which is listed once it has ended. A `status` is that of a try that went to some other gateway.
export async function attempt(app, webhook, { status, redelivery = false, age = 0 } = {}) {
  const signature = createHmac("sha256", app.credentials.webhook_secret).update(webhook.body).digest("hex");
  const headers = {
    "Content-Type": "application/json",
    "X-GitHub-Event": webhook.event,
    "X-GitHub-Delivery": webhook.guid,
    "X-GitHub-Hook-Installation-Target-Type": "integration",
    "X-GitHub-Hook-Installation-Target-ID": String(app.id),
    "X-Hub-Signature-256": `sha256=${signature}`,
  };
  const send = () => fetch(app.manifest.hook_attributes.url, { method: "POST", headers, body: webhook.body });
  const reply = status ? { status } : await send().catch(() => ({ status: 0 }));
  await reply.text?.();
  const delivered_at = new Date(Date.now() - age * 1000).toISOString().replace(/\.\d+Z/, "Z");
  app.attempts.unshift({ id: nextAttempt++, webhook, redelivery, delivered_at, status_code: reply.status });
  return { guid: webhook.guid, status: reply.status, id: reply.headers?.get("hookledger-id") };
}

export const send = (app, event, body, options) =>
  attempt(app, { event, guid: randomUUID(), body: JSON.stringify(body) }, options);

export function announce(id, action) {
  const { installation } = installations.get(id);
  return send(apps.get(installation.app_id), "installation", { action, installation });
}
