//! Payments, billing and shipping.

use super::ROW;
use super::standard::{STANDARD, V1};
use crate::Evidence::{Docs, Sdk};
use crate::algorithm::Algorithm;
use crate::attempt::Attempt;
use crate::check::Check::{Odd, Signature, Token};
use crate::check::PLAINLY;
use crate::encoding::KeyEncoding;
use crate::odd::repeated;
use crate::scheme::{HEX, Scheme};
use crate::{Provider, Refusal, Verified};

pub(super) const ROWS: &[Provider] = &[
    Provider {
        name: "chargebee",
        title: "Chargebee",
        check: Token("basic:"),
        id: "/id",
        event: "/event_type",
        sample_event: "subscription_created",
        evidence: Sdk("chargebee"),
        setup: "Add the URL under Settings, Configure Chargebee, Webhooks, with basic authentication. The secret is \
            `user:password`.",
        ..ROW
    },
    // The outer `id` names the attempt, not the event.
    Provider {
        name: "coinbase-commerce",
        title: "Coinbase Commerce",
        check: Signature(Scheme { signature: "x-cc-webhook-signature", ..HEX }),
        id: "/event/id",
        event: "/event/type",
        sample_event: "charge:confirmed",
        evidence: Sdk("coinbase-commerce-node"),
        setup: "Add the URL under Settings, Notifications. The secret is the shared secret there.",
        ..ROW
    },
    Provider {
        name: "easypost",
        title: "EasyPost",
        check: Signature(Scheme { signature: "x-hmac-signature", prefix: "hmac-sha256-hex=", ..HEX }),
        id: "/id",
        event: "/description",
        sample_event: "tracker.updated",
        evidence: Sdk("@easypost/api"),
        setup: "Choose a secret in ASCII, since EasyPost normalizes other text, and give it with the URL as \
            `webhook_secret`.",
        ..ROW
    },
    // A request is a batch of events of any types.
    Provider {
        name: "gocardless",
        title: "GoCardless",
        check: Signature(Scheme { signature: "webhook-signature", ..HEX }),
        id: "/meta/webhook_id",
        sample_body: Some(|_, id| {
            let event = serde_json::json!({"id": "EV0", "resource_type": "payments", "action": "confirmed"});
            serde_json::json!({"events": [event], "meta": {"webhook_id": id}}).to_string()
        }),
        evidence: Sdk("gocardless-nodejs"),
        setup: "Add the URL under Developers, Create, Webhook endpoint. The secret is the endpoint's.",
        ..ROW
    },
    Provider {
        name: "lemon-squeezy",
        title: "Lemon Squeezy",
        check: Signature(Scheme { signature: "x-signature", ..HEX }),
        event: "/meta/event_name",
        forwarded: "x-event-name",
        sample_event: "order_created",
        evidence: Docs("the source code of Lemon Squeezy's Laravel package"),
        setup: "Choose a secret of 6 to 40 characters, and paste it with the URL under Settings, Webhooks.",
        ..ROW
    },
    // For a day after a rotation the header comes twice, once for each secret.
    Provider {
        name: "mollie",
        title: "Mollie",
        check: Odd(Scheme { signature: "x-mollie-signature", prefix: "sha256=", ..HEX }, repeated::verify, PLAINLY),
        id: "/id",
        event: "/type",
        sample_event: "payment-link.paid",
        evidence: Docs("the source code of Mollie's PHP library"),
        setup: "Add the URL and a secret under Developers, Webhooks. A payment's own `webhookUrl` is not signed: give \
            it a `token` source.",
        ..ROW
    },
    // `data.id` is no id: it names the transaction, which has many events.
    Provider {
        name: "paystack",
        title: "Paystack",
        check: Signature(Scheme { signature: "x-paystack-signature", algorithm: Algorithm::Sha512, ..HEX }),
        event: "/event",
        sample_event: "charge.success",
        evidence: Docs("the source code of Paystack's Magento plugin"),
        setup: "Set the URL under Settings, API Keys & Webhooks. The secret is the secret key there, `sk_…`.",
        ..ROW
    },
    Provider {
        name: "polar",
        title: "Polar",
        check: Odd(Scheme { key: KeyEncoding::Text, ..V1 }, by_either_key, PLAINLY),
        sample_event: "order.created",
        evidence: Sdk("@polar-sh/sdk"),
        setup: "Add the URL under Settings, Webhooks, in the Raw format. The secret is the endpoint's, as it is shown.",
        ..STANDARD
    },
    Provider {
        name: "razorpay",
        title: "Razorpay",
        check: Signature(Scheme { signature: "x-razorpay-signature", ..HEX }),
        id: "x-razorpay-event-id",
        event: "/event",
        sample_event: "payment.captured",
        evidence: Sdk("razorpay"),
        setup: "Choose a secret, and paste it with the URL under Account & Settings, Webhooks.",
        ..ROW
    },
];

/// Polar keys some endpoints by the secret's text and others by its decoding, and the secrets look alike.
fn by_either_key(scheme: &Scheme, attempt: &Attempt) -> Result<Verified, Refusal> {
    match scheme.verify(attempt) {
        Err(Refusal::WrongSignature) => V1.verify(attempt),
        verdict => verdict,
    }
}
