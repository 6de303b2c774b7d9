// A handler that knows nothing of hookledger: each path verifies with one official SDK, and prints what it accepts.

import { createServer } from "node:http";
import process from "node:process";
import { buffer } from "node:stream/consumers";

import { verify } from "@octokit/webhooks-methods";
import { Webhook } from "standardwebhooks";
import Stripe from "stripe";

const secret = process.env.SECRET;

const verifiers = {
  standard: (body, headers) => new Webhook(secret).verify(body, headers),
  stripe: (body, headers) => Stripe.webhooks.constructEvent(body, headers["stripe-signature"], secret),
  github: async (body, headers) =>
    headers["x-github-event"] && headers["x-github-delivery"] && verify(secret, body, headers["x-hub-signature-256"]),
};

function print(value) {
  process.stdout.write(`${JSON.stringify(value)}\n`);
}

async function accept(request) {
  const sdk = request.url.slice(1);
  const body = (await buffer(request)).toString();
  if (!(await verifiers[sdk](body, request.headers))) {
    throw new Error("the signature does not match");
  }
  print([sdk, body]);
}

createServer((request, response) => {
  accept(request).then(
    () => response.writeHead(204).end(),
    () => response.writeHead(400).end(),
  );
}).listen(Number(process.argv[2]), "127.0.0.1", () => print("ready"));
