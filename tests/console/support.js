// A browser on the gateway that the environment names, and ways to give that gateway work.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import console from "node:console";
import { createHmac, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { env } from "node:process";
import { setTimeout as sleep } from "node:timers/promises";
import { Buffer } from "node:buffer";

import { chromium } from "playwright-core";

export const { ADMIN, INGRESS, TOKEN, SECRET } = env;
export const MARKUP = `<img src=x onerror=alert(1)><b id="planted">'"&amp;</b>`;
const PATIENCE = 90_000;
const OFFLINE = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
const { fetch } = globalThis;

export async function api(method, path, body) {
  const response = await fetch(ADMIN + path, {
    method,
    headers: { authorization: `Bearer ${TOKEN}` },
    body: JSON.stringify(body),
  });
  const text = await response.text();
  assert(response.ok, `${method} ${path}: ${text}`);
  return text && JSON.parse(text);
}

export async function post(path, headers, body) {
  return (await fetch(`${INGRESS}/webhook/${path}`, { method: "POST", headers, body })).json();
}

/** Posts as GitHub does, and gives the delivery's id. */
export async function deliver(path, event, body, { secret = SECRET, ...more } = {}) {
  const signature = `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`;
  const headers = {
    "content-type": "application/json",
    "x-github-event": event,
    "x-github-delivery": randomUUID(),
    "x-hub-signature-256": signature,
  };
  return (await post(path, { ...headers, ...more }, body)).id;
}

export async function until(what, holds) {
  for (const deadline = Date.now() + PATIENCE; !(await holds()); await sleep(50))
    assert(Date.now() < deadline, `gave up waiting for ${what}`);
}

export async function reads() {
  return (await api("GET", "/v1/events?type=PayloadRead&limit=1000")).items;
}

/** A handler on loopback that keeps what it gets, and answers with its `status`. */
export async function handler(status) {
  const own = { status, seen: [] };
  const server = createServer(async (request, response) => {
    own.seen.push({ headers: request.headers, body: Buffer.concat(await request.toArray()) });
    response.writeHead(own.status, { "x-request-id": MARKUP }).end(MARKUP);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return Object.assign(own, { url: `http://127.0.0.1:${server.address().port}/hooks` });
}

export function launch() {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: OFFLINE });
}

/**
 * Signs in on the way to `start`, with GitHub if the token is null, and plays the scene. A script error, a breach of the
 * policy, an alert or a forbidden request fails it.
 */
export async function visit(browser, { token = TOKEN, start = "/", ...options }, scene) {
  const context = await browser.newContext({ baseURL: ADMIN, locale: "en-US", ...options });
  context.setDefaultTimeout(Number(env.PATIENCE ?? PATIENCE));
  const [page, faults] = [await context.newPage(), []];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`a dialog said ${dialog.message()}`) && dialog.dismiss());
  page.on(
    "console",
    (message) => /Content.Security.Policy|Trusted/i.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => {
    if (!request.isNavigationRequest() && !request.url().includes(`${ADMIN}/`))
      faults.push(`it asked for ${request.url()}`);
  });
  page.on("response", (response) => response.status() === 403 && faults.push(`it was forbidden ${response.url()}`));
  try {
    await page.goto(start);
    if (token)
      await page
        .getByLabel("API token")
        .fill(token)
        .then(() => page.keyboard.press("Enter"));
    else await page.getByRole("link", { name: "Sign in with GitHub" }).click();
    await page.locator(".side").waitFor();
    await scene(page, helpers(page));
    assert.deepEqual(faults, []);
  } catch (error) {
    console.error(page.url(), faults, (await page.locator("body").innerText()).slice(0, 3000));
    throw error;
  } finally {
    await context.close();
  }
}

function helpers(page) {
  const drawn = () => page.locator("main:not([aria-busy]) h1").waitFor();
  const front = async () =>
    (await page.locator("dialog").count()) ? page.locator("dialog").last() : page.locator("main");
  return {
    drawn,
    open: (view) => page.goto(`/console${view}`).then(drawn),
    menu: (name) =>
      page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name, exact: true }).click().then(drawn),
    press: async (name) => (await front()).getByRole("button", { name, exact: true }).click(),
    follow: (name) => page.locator("main").getByRole("link", { name, exact: true }).first().click().then(drawn),
    type: async (label, text) => (await front()).getByRole("textbox", { name: label, exact: true }).fill(text),
    sees: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    asked: () => page.locator("dialog").waitFor(),
    answered: () => page.locator("dialog").waitFor({ state: "detached" }).then(drawn),
  };
}
