// A person with a role in two tenants, and an operator who manages them and a GitHub App.

import assert from "node:assert/strict";
import { generateKeyPairSync } from "node:crypto";

import { SECRET, api, deliver, launch, until, visit } from "./support.js";

for (const [tenant, role] of Object.entries({ acme: "viewer", rival: "admin" })) {
  await api("PUT", `/v1/tenants/${tenant}`, {});
  await api("PUT", `/v1/sources/${tenant}`, { provider: "auto", secret: SECRET });
  await api("POST", "/v1/members", { provider: "github", subject: "7", name: `of ${tenant}`, role, tenant });
  await deliver(tenant, `for-${tenant}`, "{}");
}
await until("them to settle", async () => (await api("GET", "/v1/stats")).deliveries.pending === 0);

async function asPerson(page, { sees, follow, press, asked, answered }) {
  await sees("for-acme");
  await sees("<b id=planted>");
  assert.equal(await page.getByText("Replay these").count(), 0);
  await page.getByRole("combobox", { name: "Tenant" }).selectOption("rival");
  await follow("for-rival");
  await press("Replay…").then(asked);
  await press("Replay").then(answered);
  await sees("By <b id=planted>");

  const { items } = await api("GET", "/v1/members?tenant=rival");
  await api("DELETE", `/v1/members/${items[0].id}`);
  await page.waitForURL(/\/auth\/sign-in\?next=/);
}

async function asOperator(page, { sees, menu, follow, press, asked, answered }) {
  await press("Change role").then(asked);
  await page.getByRole("combobox", { name: "Role" }).selectOption("owner");
  await press("Change").then(answered);
  await page.getByRole("cell", { name: "owner" }).waitFor();
  await menu("Targets");
  await follow("rival");
  await sees("Where the deliveries of the tenant rival go.");
  await page.goto("/console/log?type=DeliveryReplayed");
  await page.getByRole("cell", { name: /^(of acme|of rival|<b id=planted>)$/ }).waitFor();

  const private_key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({
    type: "pkcs1",
    format: "pem",
  });
  await api("PUT", "/v1/sources/app", {
    provider: "github",
    shared: true,
    secret: SECRET,
    app: { id: 42, private_key },
  });
  await menu("Sources");
  await follow("app");
  await press("Save");
  await sees("Saved the source app.");
  await menu("GitHub Apps");
  await follow("42");
  await press("Look now");
  await page.locator("dt:text-is('Its error') + dd").getByText(/500/).waitFor();
}

const browser = await launch();
try {
  await visit(browser, { token: null, start: "/console/deliveries" }, asPerson);
  await visit(browser, { start: "/console/members" }, asOperator);
} finally {
  await browser.close();
}
