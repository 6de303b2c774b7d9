// Reads requests as `hookledger diagnose` takes them, in one array. Prints for each `true`, or why its SDK refused it.

import { Buffer } from "node:buffer";
import process from "node:process";
import { json } from "node:stream/consumers";
import { mock } from "node:test";

import { verifiers } from "./verifiers.js";

async function judge({ provider, body_base64, now, ...sent }) {
  // Some SDKs allow a request only seconds, so each is judged at the time it arrived.
  mock.timers.setTime(now * 1000);
  const verify = verifiers[provider];
  try {
    return Boolean(await verify({ ...sent, body: Buffer.from(body_base64, "base64").toString() })) || "refused";
  } catch (error) {
    return String(error);
  }
}

mock.timers.enable({ apis: ["Date"] });
const verdicts = [];
for (const request of await json(process.stdin)) {
  verdicts.push(await judge(request));
}
process.stdout.write(JSON.stringify(verdicts));
