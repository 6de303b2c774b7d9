// Prints requests of the providers that sign with a private key, which `hookledger send` cannot make.

import { Buffer } from "node:buffer";
import { generateKeyPairSync, sign } from "node:crypto";
import process from "node:process";

const now = Math.floor(Date.now() / 1000);

function discord(body) {
  const { publicKey, privateKey } = generateKeyPairSync("ed25519");
  const signature = sign(null, Buffer.from(now + body), privateKey).toString("hex");
  const secret = Buffer.from(publicKey.export({ format: "jwk" }).x, "base64url").toString("hex");
  return { secret, headers: { "x-signature-ed25519": signature, "x-signature-timestamp": String(now) } };
}

function sendgrid(body) {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const headers = {
    "x-twilio-email-event-webhook-signature": sign("sha256", Buffer.from(now + body), privateKey).toString("base64"),
    "x-twilio-email-event-webhook-timestamp": String(now),
  };
  return { secret: publicKey.export({ format: "der", type: "spki" }).toString("base64"), headers };
}

const requests = [
  [discord, '{"id":"1","type":2,"data":{"name":"grüße"}}'],
  [sendgrid, '[{"event":"delivered","category":"grüße"}]\r\n'],
].map(([signer, body]) => ({
  provider: signer.name,
  method: "POST",
  url: "https://hooks.example.com/",
  body_base64: Buffer.from(body).toString("base64"),
  now,
  ...signer(body),
}));
process.stdout.write(JSON.stringify(requests));
