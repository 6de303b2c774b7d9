//! Tasks, documents, files and calendars.

use http::Method;
use serde_json::json;

use super::ROW;
use crate::Evidence::{Docs, Sdk, Vector};
use crate::algorithm::Algorithm;
use crate::check::Check::{Odd, Signature, Token};
use crate::check::PLAINLY;
use crate::encoding::KeyEncoding;
use crate::odd::repeated;
use crate::scheme::{BASE64, DAY, HEX, MINUTE, Scheme, TIMED};
use crate::timestamp::Unit;
use crate::{CannotSign, Message, Provider, Reply, Settings};

const ASANA_SECRET: &str = "x-hook-secret";

pub(super) const ROWS: &[Provider] = &[
    // A request only says that there are changes to fetch.
    Provider {
        name: "airtable",
        title: "Airtable",
        check: Signature(Scheme {
            signature: "x-airtable-content-mac",
            prefix: "hmac-sha256=",
            key: KeyEncoding::Base64,
            ..HEX
        }),
        sample_body: Some(|_, id| json!({"base": {"id": "appSample"}, "webhook": {"id": id}}).to_string()),
        evidence: Docs("other receivers' source code"),
        setup: "Create the webhook by the API, with the URL as `notificationUrl`. The secret is `macSecretBase64` in \
            the answer.",
        ..ROW
    },
    // The offered secret is echoed and never adopted: anyone can offer one. An empty batch is a heartbeat.
    Provider {
        name: "asana",
        title: "Asana",
        check: Signature(Scheme { signature: "x-hook-signature", ..HEX }),
        greeting: Some(|attempt| {
            attempt.text(ASANA_SECRET).map(|offered| Ok(Reply::with_header(ASANA_SECRET, offered)))
        }),
        challenge: Some(|attempt, _| attempt.json("/events").is_empty_list().then_some(Reply::EMPTY)),
        sample_body: Some(|_, _| json!({"events": [{"action": "changed", "resource": {"gid": "1"}}]}).to_string()),
        evidence: Docs("Asana's documentation and other receivers' source code"),
        setup: "Start with any secret, and create the webhook by the API with the URL as `target`. Then make \
            `X-Hook-Secret` in the answer the secret.",
        ..ROW
    },
    // `Box-Delivery-Id` changes on a retry, and so does the time.
    Provider {
        name: "box",
        title: "Box",
        check: Odd(
            Scheme {
                signature: "box-signature-primary | box-signature-secondary",
                signed: "{body}{timestamp}",
                timestamp: "box-delivery-timestamp",
                unit: Unit::Rfc3339,
                tolerance: Some(10 * MINUTE),
                ..BASE64
            },
            |scheme, attempt| scheme.verify(attempt),
            sign_as_box,
        ),
        id: "/id",
        event: "/trigger",
        forwarded: "box-delivery-id",
        sample_event: "FILE.UPLOADED",
        evidence: Sdk("box-node-sdk"),
        setup: "Create a V2 webhook with the URL. The secret is either key under the app's Webhooks, Manage signature \
            keys.",
        ..ROW
    },
    // Retries go on for a day, and may keep their time.
    Provider {
        name: "calendly",
        title: "Calendly",
        check: Signature(Scheme { signature: "calendly-webhook-signature", tolerance: Some(2 * DAY), ..TIMED }),
        event: "/event",
        sample_event: "invitee.created",
        evidence: Docs("Calendly's documentation"),
        setup: "Choose a secret, and give it as `signing_key` with the URL when you subscribe by the API. An OAuth app \
            is given its key.",
        ..ROW
    },
    // There is a numbered header for each of the account's keys.
    Provider {
        name: "docusign",
        title: "Docusign Connect",
        check: Odd(Scheme { signature: "x-docusign-signature-1", ..BASE64 }, repeated::verify, PLAINLY),
        event: "/event",
        sample_event: "envelope-completed",
        evidence: Docs("Docusign's documentation"),
        setup: "Add the URL under Admin, Connect, and include the HMAC signature. The secret is any Connect key.",
        ..ROW
    },
    // A request only names the accounts that changed, so equal bodies are different events.
    Provider {
        name: "dropbox",
        title: "Dropbox",
        check: Signature(Scheme { signature: "x-dropbox-signature", ..HEX }),
        methods: &["GET"],
        greeting: Some(|attempt| {
            let is_asked = attempt.request.method == Method::GET;
            is_asked.then(|| attempt.text("?challenge"))?.map(|challenge| Ok(Reply::text(challenge)))
        }),
        sample_body: Some(|_, _| json!({"list_folder": {"accounts": ["dbid:sample"]}}).to_string()),
        evidence: Docs("Dropbox's example receiver"),
        setup: "Add the URL under the app's Settings, Webhooks. The secret is the app secret.",
        ..ROW
    },
    // `webhook_id` names the hook, not the event.
    Provider {
        name: "figma",
        title: "Figma",
        check: Token("/passcode"),
        event: "/event_type",
        sample_event: "FILE_UPDATE",
        evidence: Docs("Figma's documentation"),
        setup: "Choose a secret, and give it as `passcode` with the URL by the API. It comes in every body, so targets \
            and those who may read payloads see it.",
        ..ROW
    },
    Provider {
        name: "jira",
        title: "Jira Cloud",
        check: Signature(Scheme { signature: "x-hub-signature", prefix: "sha256=", ..HEX }),
        id: "x-atlassian-webhook-identifier",
        event: "/webhookEvent",
        forwarded: "x-atlassian-webhook-flow",
        sample_event: "jira:issue_created",
        evidence: Vector("Atlassian's published example"),
        setup: "Choose a secret, and paste it with the URL under Settings, System, WebHooks. Ids are unique within a \
            site, so give each site a source.",
        ..ROW
    },
    // The handshake holds the secret, so it is not stored.
    Provider {
        name: "notion",
        title: "Notion",
        check: Signature(Scheme { signature: "x-notion-signature", prefix: "sha256=", ..HEX }),
        id: "/id",
        event: "/type",
        challenge: Some(|attempt, verified| {
            let is_asked = verified.event_type.is_none() && attempt.json("/verification_token").is_present();
            is_asked.then_some(Reply::EMPTY)
        }),
        sample_event: "page.created",
        evidence: Sdk("@notionhq/client"),
        setup: "Notion posts the secret to the URL. Start as a `token` source with no route, read `verification_token` \
            in its one delivery, and erase that. Paste it in Notion, and make it the secret of a `notion` source of \
            the same name.",
        ..ROW
    },
    Provider {
        name: "teams",
        title: "Microsoft Teams outgoing webhooks",
        check: Signature(Scheme { signature: "authorization", prefix: "HMAC ", key: KeyEncoding::Base64, ..BASE64 }),
        event: "/type",
        acknowledge: Some(|_| Reply::json(json!({"type": "message", "text": "Received."}))),
        sample_event: "message",
        evidence: Docs("Microsoft's documentation and example receiver"),
        setup: "Create an outgoing webhook with the URL under Manage team, Apps. The secret is the security token. \
            Each mention is answered \"Received.\"",
        ..ROW
    },
    Provider {
        name: "trello",
        title: "Trello",
        check: Signature(Scheme {
            signature: "x-trello-webhook",
            algorithm: Algorithm::Sha1,
            signed: "{body}{url}",
            ..BASE64
        }),
        id: "/action/id",
        event: "/action/type",
        methods: &["HEAD"],
        greeting: Some(super::answer_head),
        forwarded: "x-trello-client-identifier",
        sample_event: "createCard",
        evidence: Docs("Trello's documentation and other receivers' source code"),
        setup: "Create the webhook by the API, with the URL as `callbackURL`. The secret is the one beside the \
            Power-Up's API key.",
        ..ROW
    },
];

/// Box's libraries refuse a request that does not name its scheme.
fn sign_as_box(scheme: &Scheme, message: &mut Message, settings: &Settings, now: i64) -> Result<(), CannotSign> {
    message.set("box-signature-version", "1")?;
    message.set("box-signature-algorithm", "HmacSHA256")?;
    scheme.sign(message, settings, now)
}
