// An operator's main paths, from an empty ledger on.

import assert from "node:assert/strict";
import { URL } from "node:url";

import { api, deliver, handler, launch, until, visit } from "./support.js";

const app = await handler(400);

async function firstRequest(page, { sees }) {
  await sees("/webhook/github");
  await sees("Waiting for the first request");
  await deliver("github", "push", "{}", { secret: "another secret" });
  await sees("A request was rejected");
  await deliver("github", "ping", "{}");
  await page.getByRole("img", { name: "received over time, at most 1 in one step" }).waitFor();
}

async function configure(page, { menu, follow, type, press, sees }) {
  await menu("Targets");
  await follow("Add a target");
  await type("Name", "app");
  await type("URL", app.url);
  await press("Save");
  await page
    .getByRole("alert")
    .getByText(/^url: /)
    .waitFor();
  await page.getByLabel("Allow private addresses").check();
  await press("Save");
  await sees("Saved the target app.");

  await api("PUT", "/v1/tenants/default/targets/app", { allow_private: true, retry: [] });
  await page.reload();
  await type("Timeout", "9s");
  await press("Save");
  await sees("Saved the target app.");
  const { retry, timeout } = await api("GET", "/v1/tenants/default/targets/app");
  assert.deepEqual([retry, timeout], [[], "9s"]);

  await menu("Routes");
  await follow("Add a route");
  await type("Name", "pushes");
  await page.getByLabel("app", { exact: true }).check();
  await type("Event", "p*");
  await sees("It matches 1 of the latest 1.");
  await type("Event", "push");
  await sees("It matches 0 of the latest 1.");
  await press("Save");
  await sees("Saved the route pushes.");
  assert.deepEqual((await api("GET", "/v1/tenants/default/routes/pushes")).match, { event: ["push"] });

  await api("PUT", "/v1/sources/nas", { provider: "token", max_body: "1MiB" });
  await menu("Sources");
  await follow("Add a source");
  await type("Name", "nas");
  await press("Save");
  await sees("There is a source called nas already");
  await menu("Sources");
  await follow("nas");
  await page.getByLabel("Secret").fill("a-token-that-is-long-enough");
  await press("Save");
  await sees("Saved the source nas.");
  const { state, max_body } = await api("GET", "/v1/sources/nas");
  assert.deepEqual([state, max_body], ["active", "1MiB"]);
}

async function chatTarget(page, { menu, follow, type, press, sees }) {
  await menu("Targets");
  await follow("Add a target");
  await type("Name", "team");
  await page.getByRole("combobox", { name: "Kind" }).selectOption("discord");
  await type("URL", app.url);
  await type("Thread id", "1234567890123456789");
  await page.getByLabel("Alerts").check();
  await page.getByLabel("Allow private addresses").check();
  await press("Save");
  await sees("Saved the target team.");
  const { kind, thread, notices } = await api("GET", "/v1/tenants/default/targets/team");
  assert.deepEqual([kind, thread, notices], ["discord", "1234567890123456789", ["alerts"]]);
  await press("Delete the target team");
  await page.locator("dialog").getByRole("button", { name: "Delete" }).click();
  await page.getByRole("heading", { name: "Targets" }).waitFor();
  assert.equal((await api("GET", "/v1/tenants/default/targets")).items.length, 1);
}

async function replay(page, { menu, follow, press, sees, asked, answered, drawn }) {
  await menu("Deliveries");
  const ids = [await deliver("github", "push", '{"n":1}'), await deliver("github", "push", '{"n":2}')];
  await page.locator("tbody .badge.bad").nth(1).waitFor();
  await follow("ping");
  await sees("There were no routes.");
  await press("Try today's routes");
  await sees("The event does not match push");
  await page.goBack().then(drawn);
  await page.getByRole("combobox", { name: "Status" }).selectOption("failed");
  await press("Filter");
  await page.reload().then(drawn);
  assert.equal(await page.locator("tbody tr").count(), 2);

  await press("Replay these…");
  await sees("Replay 2 deliveries?");
  const late = await deliver("github", "push", '{"n":3}');
  await until("the late one to fail", async () => (await api("GET", `/v1/deliveries/${late}`)).status === "failed");
  app.status = 200;
  await press("Replay");
  await sees("2 of 2 replayed");
  await until("the replays", () => app.seen.length === 5);
  assert.deepEqual(
    app.seen
      .slice(3)
      .map(({ headers }) => headers["hookledger-id"])
      .sort(),
    ids.sort(),
  );

  await page.goto(`/console/deliveries/${late}`);
  await sees("Try 1 of app: HTTP 400");
  await press("Replay…").then(asked);
  await press("Replay").then(answered);
  await sees("Try 1 of app: HTTP 200");
  return late;
}

async function holdAndErase(page, { menu, open, press, type, sees, asked, answered }, id) {
  await press("Hold…").then(asked);
  await type("Reason", "a case");
  await press("Place the hold").then(answered);
  await press("Erase…").then(asked);
  await press("Erase");
  await page.locator("dialog").getByRole("alert").getByText(/hold/).waitFor();
  await page.keyboard.press("Escape");
  await menu("Retention");
  await press("Release the hold").then(asked);
  await press("Release").then(answered);
  await open(`/deliveries/${id}`);
  await press("Erase…").then(asked);
  await press("Erase").then(answered);
  await sees("Erased by token:admin");
}

async function search(page, { open, type, press, sees }) {
  await open("/deliveries");
  await type("Search payloads", '"n":2');
  await press("Filter");
  await sees("This search opened payloads");
  assert.equal(await page.locator("tbody tr").count(), 1);
  const asked = [];
  page.on("request", (request) => asked.push(new URL(request.url()).pathname));
  await page.clock.runFor(60_000);
  await page.evaluate(() => globalThis.fetch("/v1/stats").then(() => {}));
  assert.deepEqual(asked, ["/v1/stats"]);
}

async function secrets(page, { menu, follow, press, type, sees, asked, answered }) {
  const revealed = async () => {
    const secret = await page.locator("dialog .copyable code").innerText();
    await press("Done").then(answered);
    return secret;
  };
  await menu("Tenants");
  await follow("Add a tenant");
  await type("Name", "acme");
  await press("Save");
  await press("Create an endpoint").then(asked);
  await press("Create");
  const first = await revealed();
  await press("Regenerate the secret").then(asked);
  await press("Regenerate");
  const second = await revealed();
  assert.equal(await deliver("acme", "push", "{}", { secret: first }), undefined);
  assert(await deliver("acme", "push", "{}", { secret: second }));

  await menu("Members");
  await press("Invite…").then(asked);
  await press("Make a link");
  assert.match(await revealed(), /\/auth\/invitation\?token=/);
  await menu("Tokens");
  await press("Issue a token…").then(asked);
  await type("Name", "robot");
  await press("Issue");
  assert.match(await revealed(), /^hl_/);
  await press("Revoke the token robot").then(asked);
  await press("Revoke");
  await sees("No token has been issued.");
}

async function operateAndAudit(page, { menu, open, press, type, sees, asked, answered }) {
  await menu("System");
  await press("Restart watchdog").then(asked);
  await press("Restart").then(answered);
  await page.getByRole("row", { name: /watchdog running 0 1 / }).waitFor();

  await menu("Evidence");
  await type("A checkpoint that you kept", await page.locator("pre").innerText());
  await press("Compare");
  await sees("events begin with those");
  await press("Download a bundle");
  await sees("Pick a tenant in the menu");
  await type("Source", "github");
  const [download] = await Promise.all([page.waitForEvent("download"), press("Download a bundle")]);
  assert.match((await (await download.createReadStream()).toArray()).join(""), /DeliveryReceived/);

  await open("/log?type=TargetSaved");
  await page.getByRole("button", { name: "TargetSaved" }).last().click().then(asked);
  await page.getByRole("link", { name: "View as of this event" }).click().then(answered);
  await menu("Routes");
  await sees("This tenant has no routes");
  await menu("Overview");
  await sees("1 in this range");
  await menu("Routes");
  assert.equal(await page.getByText("Add a route").count(), 0);
  await page.getByRole("link", { name: "Back to now" }).click();
  await sees("pushes");
}

const browser = await launch();
try {
  await visit(browser, {}, async (page, helpers) => {
    await page.clock.install();
    await firstRequest(page, helpers);
    await configure(page, helpers);
    await holdAndErase(page, helpers, await replay(page, helpers));
    await search(page, helpers);
    await chatTarget(page, helpers);
    await secrets(page, helpers);
    await operateAndAudit(page, helpers);
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByLabel("API token").waitFor();
    await page.goto("/console/log");
    await page.waitForURL(/\/auth\/sign-in\?next=%2Fconsole%2Flog/);
  });
} finally {
  await browser.close();
}
