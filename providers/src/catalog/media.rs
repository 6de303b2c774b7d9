//! Models, video and mail.

use super::ROW;
use super::standard::{STANDARD, SVIX};
use crate::Evidence::{Docs, Sdk};
use crate::Provider;
use crate::check::Check::{Signature, Token};
use crate::scheme::{HOUR, Scheme, TIMED};

pub(super) const ROWS: &[Provider] = &[
    // Its own library allows half an hour.
    Provider {
        name: "elevenlabs",
        title: "ElevenLabs",
        check: Signature(Scheme { signature: "elevenlabs-signature", prefix: "v0=", tolerance: Some(HOUR), ..TIMED }),
        event: "/type",
        sample_event: "post_call_transcription",
        evidence: Docs("the source code of ElevenLabs' library"),
        setup: "Add the URL under Developers, Webhooks, with HMAC. The secret is shown once.",
        ..ROW
    },
    Provider {
        name: "mux",
        title: "Mux",
        check: Signature(Scheme { signature: "mux-signature", separator: ",", ..TIMED }),
        id: "/id",
        event: "/type",
        sample_event: "video.asset.ready",
        evidence: Sdk("@mux/mux-node"),
        setup: "Add the URL under Settings, Webhooks. The secret is its signing secret.",
        ..ROW
    },
    Provider {
        name: "openai",
        title: "OpenAI",
        sample_event: "response.completed",
        evidence: Sdk("openai"),
        setup: "Add the URL under the project's Settings, Webhooks. The secret, `whsec_…`, is shown once.",
        ..STANDARD
    },
    // `MessageID` is no id: every open and click of a message repeats it.
    Provider {
        name: "postmark",
        title: "Postmark",
        check: Token("basic:"),
        event: "/RecordType",
        sample_event: "Delivery",
        evidence: Docs("the source code of Postmark's library"),
        setup: "Add the URL under the message stream's Webhooks, with basic authentication. The secret is \
            `user:password`.",
        ..ROW
    },
    // The body's `id` names the prediction, which has many events.
    Provider {
        name: "replicate",
        title: "Replicate",
        event: "/status",
        sample_event: "succeeded",
        evidence: Sdk("replicate"),
        setup: "Give the URL as a prediction's `webhook`. The secret is at `GET /v1/webhooks/default/secret`.",
        ..STANDARD
    },
    Provider {
        name: "resend",
        title: "Resend",
        sample_event: "email.delivered",
        evidence: Sdk("resend"),
        setup: "Add the URL under Webhooks. The secret is its signing secret, `whsec_…`.",
        ..SVIX
    },
];
