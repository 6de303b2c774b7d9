// Each provider's own verifier, called as its manual says. One accepts by returning something true, and refuses by
// returning something false or throwing. None uses the network, so the API keys are only there to be present.

import { Buffer } from "node:buffer";
import https from "node:https";
import { Readable } from "node:stream";
import { URLSearchParams } from "node:url";
import { promisify } from "node:util";

import { verifyWebhook as verifyClerk } from "@clerk/backend/webhooks";
import EasyPost from "@easypost/api";
import { validateSignature as verifyLine } from "@line/bot-sdk";
import { LinearWebhookClient } from "@linear/sdk/webhooks";
import Mux from "@mux/mux-node";
import { verifyWebhookSignature as verifyNotion } from "@notionhq/client";
import { verify as verifyGitHub } from "@octokit/webhooks-methods";
import { Paddle } from "@paddle/paddle-node-sdk";
import { webhooks as polar } from "@polar-sh/sdk/2026-10";
import { isValidRequest as verifySanity } from "@sanity/webhook";
import sendgrid from "@sendgrid/eventwebhook";
import "@shopify/shopify-api/adapters/web-api";
import { ApiVersion, LogSeverity, shopifyApi } from "@shopify/shopify-api";
import slack from "@slack/bolt";
import { WorkOS } from "@workos-inc/node";
import { WebhooksManager as Box } from "box-node-sdk/managers";
import { basicAuthValidator } from "chargebee";
import coinbase from "coinbase-commerce-node";
import { verifyKey as verifyDiscord } from "discord-interactions";
import { parse as parseGoCardless } from "gocardless-nodejs";
import OpenAI from "openai";
import Razorpay from "razorpay";
import { validateWebhook as verifyReplicate } from "replicate";
import { Resend } from "resend";
import SnsValidator from "sns-validator";
import { Webhook as StandardWebhook } from "standardwebhooks";
import Stripe from "stripe";
import { Webhook as SvixWebhook } from "svix";
import twilio from "twilio";
import { WebflowClient } from "webflow-api";

const apiKey = "unused";

function asRequest({ url, headers, body }) {
  return new globalThis.Request(url, { method: "POST", headers, body });
}

// Amazon's validator would fetch the certificate, so it is handed ours in place of any download.
function verifySns({ body, secret: certificate }) {
  https.get = (_url, receive) => {
    const response = Object.assign(Readable.from([certificate]), { statusCode: 200 });
    receive(response);
    return response;
  };
  const validator = new SnsValidator();
  return promisify(validator.validate).call(validator, body);
}

export const verifiers = {
  box: ({ body, headers, secret }) => Box.validateMessage(body, headers, secret),
  chargebee: ({ headers, secret }) =>
    basicAuthValidator((user, password) => `${user}:${password}` === secret)(headers).then(() => true),
  clerk: (sent) => verifyClerk(asRequest(sent), { signingSecret: sent.secret }),
  "coinbase-commerce": ({ body, headers, secret }) =>
    coinbase.Webhook.verifyEventBody(body, headers["x-cc-webhook-signature"], secret),
  discord: ({ body, headers, secret }) =>
    verifyDiscord(body, headers["x-signature-ed25519"], headers["x-signature-timestamp"], secret),
  easypost: ({ body, headers, secret }) =>
    new EasyPost(apiKey).Utils.validateWebhook(Buffer.from(body), headers, secret),
  github: ({ body, headers, secret }) => verifyGitHub(secret, body, headers["x-hub-signature-256"]),
  gocardless: ({ body, headers, secret }) => parseGoCardless(body, secret, headers["webhook-signature"]),
  line: ({ body, headers, secret }) => verifyLine(body, secret, headers["x-line-signature"]),
  linear: ({ body, headers, secret }) =>
    new LinearWebhookClient(secret).verify(Buffer.from(body), headers["linear-signature"]),
  mux: ({ body, headers, secret }) =>
    new Mux({ tokenId: apiKey, tokenSecret: apiKey }).webhooks.unwrap(body, headers, secret),
  notion: ({ body, headers, secret }) =>
    verifyNotion({ body, signature: headers["x-notion-signature"], verificationToken: secret }),
  openai: ({ body, headers, secret }) => new OpenAI({ apiKey }).webhooks.unwrap(body, headers, secret),
  paddle: ({ body, headers, secret }) =>
    new Paddle(apiKey).webhooks.isSignatureValid(body, secret, headers["paddle-signature"]),
  polar: ({ body, headers, secret }) => polar.validateEvent(body, headers, secret),
  razorpay: ({ body, headers, secret }) =>
    Razorpay.validateWebhookSignature(body, headers["x-razorpay-signature"], secret),
  replicate: (sent) => verifyReplicate(asRequest(sent), sent.secret),
  resend: ({ body, headers, secret }) =>
    new Resend(apiKey).webhooks.verify({
      payload: body,
      headers: { id: headers["svix-id"], timestamp: headers["svix-timestamp"], signature: headers["svix-signature"] },
      webhookSecret: secret,
    }),
  sanity: ({ body, headers, secret }) => verifySanity({ body, headers }, secret),
  sendgrid: ({ body, headers, secret }) => {
    const verifier = new sendgrid.EventWebhook();
    const signature = headers["x-twilio-email-event-webhook-signature"];
    const timestamp = headers["x-twilio-email-event-webhook-timestamp"];
    return verifier.verifySignature(verifier.convertPublicKeyToECDSA(secret), body, signature, timestamp);
  },
  shopify: async (sent) => {
    const app = { apiSecretKey: sent.secret, apiKey, hostName: "example.com", apiVersion: ApiVersion.October25 };
    const { webhooks } = shopifyApi({ ...app, isEmbeddedApp: false, logger: { level: LogSeverity.Error } });
    // It also wants these unsigned headers, which a sample has no shop for.
    const headers = { "x-shopify-shop-domain": "a.myshopify.com", "x-shopify-api-version": "2025-10", ...sent.headers };
    return (await webhooks.validate({ rawBody: sent.body, rawRequest: asRequest({ ...sent, headers }) })).valid;
  },
  slack: ({ body, headers, secret }) => slack.isValidSlackRequest({ signingSecret: secret, body, headers }),
  sns: verifySns,
  "standard-webhooks": ({ body, headers, secret }) => new StandardWebhook(secret).verify(body, headers),
  stripe: ({ body, headers, secret }) => Stripe.webhooks.constructEvent(body, headers["stripe-signature"], secret),
  svix: ({ body, headers, secret }) => new SvixWebhook(secret).verify(body, headers),
  twilio: ({ url, body, headers, secret }) =>
    twilio.validateRequest(secret, headers["x-twilio-signature"], url, Object.fromEntries(new URLSearchParams(body))),
  webflow: ({ body, headers, secret }) =>
    new WebflowClient({ accessToken: apiKey }).webhooks.verifySignature({ headers, body, secret }),
  workos: ({ body, headers, secret }) =>
    new WorkOS(apiKey).webhooks.verifyHeader({
      payload: JSON.parse(body),
      sigHeader: headers["workos-signature"],
      secret,
    }),
};
