// Payloads on the screen and in a curl command.

import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { execFile } from "node:child_process";
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";

import { textPages } from "../../console/assets/lib/pages.js";
import { deliver, handler, launch, reads, visit } from "./support.js";

const SHELLISH = `'; touch a; '"$(touch b)" \`touch c\` \\'; touch d; #\\ !! $HOME`;

async function pagesLoseNothing() {
  const item = String.raw`{"a\"{":[9007199254740993,-1.10e400,"x, \\",{},[]],"😀":"😀 : ]"},`;
  // The padding moves the end of the first page over every character of an item.
  for (let padding = 0; padding < item.length; padding++) {
    const text = `["${"p".repeat(padding)}",${item.repeat(700)}0]`;
    const { json } = await textPages(text);
    const pages = Array.from({ length: json.count }, (_, index) => json.page(index).map(([piece]) => piece));
    assert(pages.length > 1 && pages.flat().every((piece) => piece.isWellFormed()));
    assert.equal(pages.flat().filter((piece) => piece === "9007199254740993").length, 700);
    const joined = pages.map(([, ...pieces]) => pieces.join("")).join("");
    assert.equal(joined.replace(/\n */g, "").replaceAll('": ', '":'), text);
  }
}

async function shown(page, { open, sees, press }) {
  await open(`/deliveries/${await deliver("github", "push", '{"id":9007199254740993,"price":1.10,"id":"\\u00e9"}')}`);
  await sees("9007199254740993");
  assert.equal(
    await page.locator("pre").innerText(),
    '{\n  "id": 9007199254740993,\n  "price": 1.10,\n  "id": "\\u00e9"\n}',
  );
  await open(
    `/deliveries/${await deliver("github", "push", gzipSync('{"packed":true}'), { "content-encoding": "gzip" })}`,
  );
  await sees('"packed": true');
  await open(`/deliveries/${await deliver("github", "push", Buffer.from([0xff, 0, 0x41]))}`);
  await sees("00000000 ff 00 41");

  const large = await deliver("github", "push", `[${"12345678901234567890123,".repeat(25e6 / 24)}"the end"]`);
  const ownReads = async () => (await reads()).filter(({ data }) => data.delivery === large).length;
  await open(`/deliveries/${large}`);
  assert.equal(await ownReads(), 0);
  await press("Show 25 MB");
  await sees("12345678901234567890123");
  await press("Last");
  await sees('"the end"');
  assert((await page.locator("pre").innerText()).length < 100_000);
  await Promise.all([page.waitForEvent("download"), press("Download")]);
  assert.equal(await ownReads(), 1);
}

async function copied(page, { open, press, type, asked }, folder) {
  const app = await handler(200);
  const bodies = [
    `@/etc/hostname\n${SHELLISH} é`,
    `\ufeff\u001b[201~\r\n\t${SHELLISH}\0`,
    "",
    "x".repeat((64 << 10) + 1),
  ];
  for (const body of bodies) {
    const id = await deliver("github", "push", body, { "x-note": SHELLISH, "x-`'$": "1", "x-empty": "" });
    await open(`/deliveries/${id}`);
    const [download] = await Promise.all([page.waitForEvent("download"), press("Download")]);
    await download.saveAs(join(folder, download.suggestedFilename()));
    await press("Copy as curl").then(asked);
    await type("Send it to", app.url);
    await press("Copy");
    await page.getByText("Copied").waitFor();
    const command = await page.evaluate(() => globalThis.navigator.clipboard.readText());
    assert.doesNotMatch(command.replaceAll("\n", ""), /\p{C}/u);
    for (const shell of ["sh", "bash"]) {
      await promisify(execFile)(shell, ["-c", command], { cwd: folder });
      const { headers, body: sent } = app.seen.pop();
      assert.deepEqual(sent, Buffer.from(body));
      assert.deepEqual(
        [headers["x-note"], headers["x-`'$"], headers["x-empty"], headers["x-hub-signature-256"]],
        [SHELLISH, "1", "", undefined],
      );
    }
  }
  assert.equal((await readdir(folder)).length, bodies.length);
}

await pagesLoseNothing();
const [browser, folder] = [await launch(), await mkdtemp(join(tmpdir(), "hookledger-"))];
try {
  await visit(browser, { permissions: ["clipboard-read", "clipboard-write"] }, async (page, helpers) => {
    await shown(page, helpers);
    await copied(page, helpers, folder);
  });
} finally {
  await browser.close();
  await rm(folder, { recursive: true });
}
