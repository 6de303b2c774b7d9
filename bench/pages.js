// Times the console's pages in Chromium, from the address being entered until the page is drawn, and prints JSON.
// Arguments: the admin address, a token, how many times to load each page, and the pages' paths.

import { execFileSync } from "node:child_process";
import { performance } from "node:perf_hooks";
import { argv, stdout } from "node:process";

import { chromium } from "playwright-core";

const [baseURL, token, repeats, ...paths] = argv.slice(2);
const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
const browser = await chromium.launch({ executablePath, args });
const page = await browser.newPage({ baseURL });
await page.goto("/");
await page.getByLabel("API token").fill(token);
await page.keyboard.press("Enter");
await page.locator(".side").waitFor();

/** Runs in the page. */
async function headingOnceDrawn() {
  const heading = () => globalThis.document.querySelector("main:not([aria-busy]) h1");
  while (!heading()) await new Promise(globalThis.requestAnimationFrame);
  return heading().textContent;
}

async function secondsToDraw(path) {
  const began = performance.now();
  await page.goto(`/console${path}`, { waitUntil: "commit" });
  const heading = await page.evaluate(headingOnceDrawn);
  const seconds = (performance.now() - began) / 1000;
  if (/did not work|no such page/.test(heading)) throw new Error(`${path} was not drawn`);
  return seconds;
}

const seconds = {};
for (const path of paths) {
  seconds[path] = [];
  while (seconds[path].length < Number(repeats)) seconds[path].push(await secondsToDraw(path));
}
stdout.write(JSON.stringify(seconds));
await browser.close();
