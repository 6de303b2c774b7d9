//! Payments, shops and accounts.

use serde_json::json;

use super::ROW;
use crate::Evidence::{Docs, Sdk};
use crate::attempt::Attempt;
use crate::check::Check::{Odd, Signature};
use crate::encoding::KeyEncoding;
use crate::odd::{adyen, hubspot};
use crate::scheme::{BASE64, HEX, Scheme, TIMED};
use crate::timestamp::Unit;
use crate::{Provider, Refusal, Reply, sample};

const MAX_PING_DIGITS: usize = 20;

pub(super) const ROWS: &[Provider] = &[
    Provider {
        name: "stripe",
        title: "Stripe",
        check: Signature(Scheme { signature: "stripe-signature", separator: ",", ..TIMED }),
        id: "/id",
        event: "/type",
        acknowledge: None,
        sample_event: "invoice.paid",
        sample_body: Some(sample::stripe),
        evidence: Sdk("stripe for Python"),
        setup: "Add the URL under Workbench, Webhooks. The secret is its signing secret, with the `whsec_`.",
        ..ROW
    },
    // `X-Shopify-Event-Id` is no id: every subscription to one event gets the same.
    Provider {
        name: "shopify",
        title: "Shopify",
        check: Odd(
            Scheme { signature: "x-shopify-hmac-sha256 | shopify-hmac-sha256", ..BASE64 },
            |scheme, attempt| scheme.verify(attempt),
            // Shopify's library tells the newer format from the older by the name of the signature's header.
            |scheme, message, settings, now| match message.headers.contains_key("shopify-topic") {
                true => Scheme { signature: "shopify-hmac-sha256", ..*scheme }.sign(message, settings, now),
                false => scheme.sign(message, settings, now),
            },
        ),
        id: "x-shopify-webhook-id | shopify-webhook-id",
        event: "x-shopify-topic | shopify-topic",
        action: "shopify-action",
        forwarded: "x-shopify-shop-domain | x-shopify-api-version | x-shopify-event-id | x-shopify-triggered-at \
            | x-shopify-sub-topic | x-shopify-name | shopify-shop-domain | shopify-api-version | shopify-event-id \
            | shopify-triggered-at | shopify-handle | shopify-resource-id",
        sample_event: "orders/create",
        sample_headers: &[("x-shopify-shop-domain", "example.myshopify.com"), ("x-shopify-api-version", "2026-01")],
        evidence: Sdk("@shopify/shopify-api"),
        setup: "The secret is the app's client secret or, for a store's own webhooks, the key shown under Settings, \
            Notifications, Webhooks.",
        ..ROW
    },
    Provider {
        name: "paddle",
        title: "Paddle Billing",
        check: Signature(Scheme {
            signature: "paddle-signature",
            prefix: "h1=",
            separator: ";",
            signed: "{timestamp}:{body}",
            timestamp: "ts=",
            ..HEX
        }),
        id: "/event_id",
        event: "/event_type",
        sample_event: "transaction.completed",
        evidence: Sdk("paddle-python-sdk"),
        setup: "Add the URL under Developer tools, Notifications. The secret is the destination's `pdl_ntfset_…`.",
        ..ROW
    },
    Provider {
        name: "square",
        title: "Square",
        check: Signature(Scheme { signature: "x-square-hmacsha256-signature", signed: "{url}{body}", ..BASE64 }),
        id: "/event_id",
        event: "/type",
        forwarded: "square-environment | square-initial-delivery-timestamp",
        sample_event: "payment.updated",
        evidence: Sdk("squareup for Python, and Square's published example"),
        setup: "Add the URL under the application's Webhooks, Subscriptions. The secret is the signature key.",
        ..ROW
    },
    Provider {
        name: "adyen",
        title: "Adyen",
        check: Odd(
            Scheme {
                signature: adyen::SIGNATURE_HEADER,
                key: KeyEncoding::Hex,
                detail: Some("hmac-sha256, some fields only"),
                ..BASE64
            },
            adyen::verify,
            adyen::sign,
        ),
        event: "/notificationItems/0/NotificationRequestItem/eventCode | /type",
        describe: Some(adyen::describe),
        acknowledge: Some(|_| Reply::text("[accepted]")),
        forwarded: "protocol",
        sample_event: "AUTHORISATION",
        sample_body: Some(|event, id| {
            let amount = json!({"value": 1000, "currency": "EUR"});
            let item = json!({"pspReference": id, "eventCode": event, "amount": amount, "success": "true"});
            json!({"live": "false", "notificationItems": [{"NotificationRequestItem": item}]}).to_string()
        }),
        evidence: Sdk("Adyen for Python, and Adyen's published example"),
        setup: "Add the URL under Developers, Webhooks, with JSON as the method. Generate an HMAC key as the secret.",
        ..ROW
    },
    // `X-WC-Webhook-Delivery-ID` is no id: two orders in one second share it.
    Provider {
        name: "woocommerce",
        title: "WooCommerce",
        check: Signature(Scheme {
            signature: "x-wc-webhook-signature",
            key: KeyEncoding::Other(without_entities),
            ..BASE64
        }),
        event: "x-wc-webhook-topic",
        greeting: Some(woocommerce_ping),
        forwarded: "x-wc-webhook-source | x-wc-webhook-resource | x-wc-webhook-event | x-wc-webhook-id \
            | x-wc-webhook-delivery-id",
        sample_event: "order.created",
        evidence: Docs("WooCommerce's source code"),
        setup: "Choose a secret of letters and digits, and paste it with the URL under Settings, Advanced, Webhooks.",
        ..ROW
    },
    Provider {
        name: "xero",
        title: "Xero",
        check: Signature(Scheme { signature: "x-xero-signature", ..BASE64 }),
        challenge: Some(|attempt, _| attempt.json("/events").is_empty_list().then_some(Reply::EMPTY)),
        refuses_empty: true,
        sample_body: Some(|_, _| json!({"events": [{"eventCategory": "INVOICE", "eventType": "CREATE"}]}).to_string()),
        evidence: Docs("Xero's documentation"),
        setup: "Add the URL under the app's Webhooks. The secret is the webhook key; then send the intent to receive.",
        ..ROW
    },
    // A request holds up to 100 events, whose `eventId` is not unique.
    Provider {
        name: "hubspot",
        title: "HubSpot",
        check: Odd(
            Scheme {
                signature: "x-hubspot-signature-v3",
                signed: "{method}{url}{body}{timestamp}",
                timestamp: "x-hubspot-request-timestamp",
                unit: Unit::Milliseconds,
                ..BASE64
            },
            hubspot::verify,
            hubspot::sign,
        ),
        sample_body: Some(|_, _| json!([{"eventId": 1, "subscriptionType": "contact.creation"}]).to_string()),
        evidence: Sdk("@hubspot/api-client, and HubSpot's published example"),
        setup: "Set the URL under the app's Webhooks. The secret is the app's client secret.",
        ..ROW
    },
];

/// WordPress undoes these in the secret before it signs.
fn without_entities(secret: &str) -> String {
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#039;", "'"), ("&#39;", "'"), ("&amp;", "&")];
    entities.iter().fold(secret.to_owned(), |text, (entity, character)| text.replace(entity, character))
}

/// It comes unsigned, so exactly that shape is answered.
fn woocommerce_ping(attempt: &Attempt) -> Option<Result<Reply, Refusal>> {
    let digits = attempt.request.body.strip_prefix(b"webhook_id=")?;
    let is_ping = (1..=MAX_PING_DIGITS).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    is_ping.then_some(Ok(Reply::EMPTY))
}
