// From the setup link to a working App, in Chromium. With SCREENSHOTS naming a folder, each page is saved there.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const [setupLink, github] = process.argv.slice(2);
const gateway = new URL(setupLink).origin;
const executablePath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium")).find(existsSync);
assert(executablePath, "chromium is not on PATH");
const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"].map((name) => `--disable-${name}`);
const args = [...quiet, "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"];
const browser = await chromium.launch({ executablePath, args, timeout: 90_000 });
const violations = [];
let pictures = 0;

const steer = (command, body) => fetch(`${github}/test/${command}`, { method: "POST", body: JSON.stringify(body) });

async function person(login) {
  const context = await browser.newContext({ viewport: { width: 800, height: 600 } });
  context.setDefaultTimeout(90_000);
  await context.addCookies([{ name: "user", value: login, url: github }]);
  const page = await context.newPage();
  page.on("console", (message) => message.text().includes("Content Security Policy") && violations.push(message.text()));
  return {
    page,
    press: (name) => page.getByRole("button", { name }).or(page.getByRole("link", { name })).click(),
    async sees(text) {
      await page.getByText(text).first().waitFor();
      await page.waitForLoadState();
      const name = `${String(++pictures).padStart(2, "0")}.png`;
      if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, name), fullPage: true });
    },
    leaves: () => page.waitForURL((url) => url.origin === gateway && !url.pathname.startsWith("/auth/")),
    session: async () => (await context.request.get(`${gateway}/v1/session`)).json(),
    async invite(data) {
      const headers = { "Hookledger-Csrf": (await this.session()).csrf };
      return (await (await context.request.post(`${gateway}/v1/invitations`, { headers, data })).json()).url;
    },
    async install(account) {
      await page.goto(`${gateway}/auth/setup`);
      await this.press("Install App");
      await page.locator("[name=account]").fill(account);
      await this.press("Install");
      await this.sees(`The App is installed on ${account}`);
    },
  };
}

const alice = await person("alice");
await alice.page.goto(setupLink);
await alice.sees("This link works once");
await alice.press("Begin setup");
await alice.sees("Make a GitHub App");
await alice.page.getByLabel("Organization", { exact: false }).first().fill("acme");
await alice.page.getByLabel("A tenant of their own").check();
await alice.press("Continue");
await alice.sees("GitHub will ask you to confirm");
await alice.press("Create the App on GitHub");
await alice.press("Create GitHub App");
await alice.sees("is set up");
assert.equal(await alice.page.evaluate("document.cookie"), "");

await alice.install("acme");
await alice.press("Connect the installation");
await alice.sees("now go to the tenant inst-5001");
await alice.press("Go on with setup");

await alice.press("Make me an operator");
await alice.sees("You are invited to be operator");
await alice.press("Sign in with GitHub");
await alice.sees("Accept as alice");
await alice.press("Accept as alice");
await alice.sees("You are an operator");
assert.deepEqual((await alice.session()).roles, [{ role: "operator", tenant: null }, { role: "owner", tenant: "inst-5001" }]);

await steer("set", { webhookFirst: false });
await alice.install("alice");
await alice.page.getByLabel("inst-5001").check();
await alice.press("Connect the installation");
await alice.sees("now go to the tenant inst-5001");
await steer("announce", { id: 5002, action: "created" });
await alice.page.goto(`${gateway}/auth/github/install?installation_id=5002`);
await alice.sees("Keep it there");
await alice.page.goto(`${gateway}/auth/github/install?setup_action=request`);
await alice.sees("Installation requested");

const bob = await person("bob");
await bob.page.goto(`${gateway}/auth/sign-in`);
await bob.sees("API token");
await bob.page.goto(`${gateway}/auth/github/install?installation_id=5001`);
await bob.sees("an owner of the organization");
await bob.page.goto(`${gateway}/auth/sign-in`);
await bob.sees("not a member of anything");
const invitation = await alice.invite({ role: "viewer", tenant: "inst-5001" });
await bob.page.goto(invitation);
await bob.press("Accept as bob");
await bob.leaves();
assert.deepEqual((await bob.session()).roles, [{ role: "viewer", tenant: "inst-5001" }]);

const carol = await person("carol");
for (const used of [invitation, setupLink]) {
  await carol.page.goto(used);
  await carol.sees("This link has been used");
}
await carol.page.goto(await alice.invite({ role: "admin", tenant: "default" }));
await carol.press("Sign in with Staff login");
await carol.press("Accept as Name of carol");
await carol.leaves();
await carol.page.goto(`${gateway}/auth/connect/default/app`);
await carol.sees("hooks:write");
await carol.press("Connect an account");
await carol.sees("Account connected");

assert.deepEqual(violations, []);
await browser.close();
