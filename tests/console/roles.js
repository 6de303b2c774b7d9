// Every page as each role, with markup in every field that a sender controls.

import assert from "node:assert/strict";

import { MARKUP, SECRET, api, deliver, handler, launch, post, reads, until, visit } from "./support.js";

const TENANTS_PAGES = [
  "Overview",
  "Deliveries",
  "Rejections",
  "Replays",
  "Sources",
  "Routes",
  "Targets",
  "Tenants",
  "Log",
  "Evidence",
  "Retention",
];
const EVERY_PAGE = [...TENANTS_PAGES, "GitHub Apps", "Members", "Tokens", "System"];
const CHANGES =
  /^(Add|Save|Delete|Replay( these)?…|Erase|Hold|Place|Pause|Reset|Regenerate|Issue|Invite|Revoke|Restart|Release|Make)/;

const app = await handler(400);
await api("PUT", "/v1/tenants/acme", {});
await api("PUT", "/v1/sources/acme", { provider: "auto", secret: SECRET });
await api("PUT", "/v1/sources/acme.door", { provider: "open" });
await api("PUT", "/v1/sources/acme.nas", { provider: "token", secret: SECRET });
await api("PUT", "/v1/tenants/acme/targets/app", { url: app.url, allow_private: true });
await api("PUT", "/v1/tenants/acme/routes/all", { targets: "app", exclude: { keyword: `never ${MARKUP}` } });
const body = JSON.stringify({ action: MARKUP, [MARKUP]: MARKUP, sender: { login: MARKUP } });
const hostile = { "x-github-delivery": MARKUP, "user-agent": MARKUP, "content-type": `text/html; x=${MARKUP}` };
const signed = await deliver(`acme?q=${MARKUP}`, MARKUP, body, hostile);
await deliver("acme", MARKUP, `${body} `, hostile);
await deliver("acme", MARKUP, body, { ...hostile, "x-hub-signature-256": MARKUP });
await post(encodeURIComponent(MARKUP), {}, body);
await post("acme.nas", { authorization: `Bearer ${SECRET}`, "idempotency-key": MARKUP }, body);
const { id: open } = await post("acme.door", { "idempotency-key": MARKUP, "content-type": "text/html" }, MARKUP);
const foreign = await deliver("github", "of-another-tenant", "{}");
await api("POST", "/v1/holds", { filter: { tenant: "acme", contains: MARKUP }, reason: MARKUP });
await until("them to settle", async () => (await api("GET", "/v1/stats")).deliveries.pending === 0);

async function tour(page, helpers, { pages, mayChange }) {
  const check = async () => {
    assert.equal(await page.locator("main img, #planted").count(), 0);
    assert.notEqual(await page.locator("h1").innerText(), "That did not work");
    assert(
      await page.evaluate(() => globalThis.document.documentElement.scrollWidth <= globalThis.innerWidth),
      "it scrolls sideways",
    );
    const changes = (await page.locator("main :is(button, .button):not(.row-link)").allInnerTexts()).filter((label) =>
      CHANGES.test(label),
    );
    if (!mayChange) assert.deepEqual(changes, []);
  };
  const unfold = async () =>
    (await page.getByRole("button", { name: "Menu" }).isVisible()) &&
    page.getByRole("button", { name: "Menu" }).click();
  assert.deepEqual((await page.locator(".menu nav a").allTextContents()).sort(), pages.toSorted());
  for (const name of pages)
    await unfold()
      .then(() => helpers.menu(name))
      .then(check);
  for (const view of [
    "/sources/acme",
    "/routes/all",
    "/targets/app",
    "/tenants/acme",
    `/deliveries/${open}`,
    `/deliveries/${signed}`,
  ]) {
    await helpers.open(`${view}?tenant=acme`).then(check);
  }
  await helpers.sees(MARKUP);
}

async function asReader(page, { open: openView, sees }) {
  await sees(JSON.stringify(MARKUP));
  await sees("«redacted»");
  assert.equal(await page.locator("dt:text-is('user-agent') + dd").innerText(), MARKUP);
  await openView(`/deliveries/${open}`);
  await page.locator("pre").getByText(MARKUP).waitFor();
  assert.equal(await page.locator("main img, #planted").count(), 0);
}

async function asViewer(page, { open: openView, sees }) {
  await sees("Your role may not read payloads");
  await sees("It depends on the payload");
  await openView("/deliveries");
  assert.deepEqual(await page.locator("tbody .trust").allTextContents(), ["open", "token", "signed"]);
  assert.equal(await page.getByLabel("Search payloads").isVisible(), false);
  await page.locator(".row-link").first().focus();
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await sees("The sender knew a token");
  await openView(`/deliveries/${foreign}`);
  await sees(/no such delivery/i);
  await openView("/system");
  await sees("The role viewer may not see this.");
  assert.deepEqual(await reads(), []);
}

const browser = await launch();
try {
  for (const { role, tenant, scene, viewport, ...expected } of [
    { role: "viewer", tenant: "acme", pages: TENANTS_PAGES, scene: asViewer },
    { role: "auditor", pages: EVERY_PAGE, scene: asReader },
    { role: "operator", pages: EVERY_PAGE, scene: asReader, mayChange: true, viewport: { width: 375, height: 740 } },
  ]) {
    const { token } = await api("POST", "/v1/tokens", { name: MARKUP, role, tenant });
    await visit(browser, { token, viewport, start: "/console/deliveries?status=failed" }, async (page, helpers) => {
      await helpers.drawn();
      assert.equal(await page.locator("tbody tr").count(), 2);
      assert(
        await page.locator(".side").evaluate((side) => side.scrollWidth <= side.clientWidth),
        "the menu overflows",
      );
      await tour(page, helpers, expected);
      await scene(page, helpers);
    });
  }
} finally {
  await browser.close();
}
