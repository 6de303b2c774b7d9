//! The formats that hookledger itself defines.

use super::ROW;
use crate::check::Check::{Odd, Open, Signature, Token};
use crate::check::PLAINLY;
use crate::odd::custom;
use crate::scheme::{HEX, Scheme};
use crate::{Provider, sample};

const OWN: Provider = Provider {
    settings: &["id_header", "id_pointer", "event_header", "event_pointer"],
    sender_chooses_ids: true,
    acknowledge: None,
    id: "idempotency-key",
    ..ROW
};

pub(super) const CUSTOM: Provider = Provider {
    name: "custom",
    title: "Your own JSON, signed",
    check: Odd(Scheme { signature: "x-webhooker-signature", prefix: "sha256=", ..HEX }, custom::verify, PLAINLY),
    settings: &[],
    needs_json: true,
    id: "/deliveryId",
    describe: Some(|_, verified| verified.event_type = Some("custom".into())),
    sample_body: Some(sample::message),
    setup: "Choose a secret, and have the sender sign each body with it.",
    ..OWN
};

pub(super) const ROWS: &[Provider] = &[
    CUSTOM,
    Provider {
        name: "hmac",
        title: "Any other HMAC scheme",
        check: Signature(HEX),
        settings: &[
            "header",
            "prefix",
            "separator",
            "algorithm",
            "encoding",
            "key_encoding",
            "signed_text",
            "timestamp_header",
            "timestamp_prefix",
            "timestamp_pointer",
            "timestamp_unit",
            "id_header",
            "id_pointer",
            "event_header",
            "event_pointer",
        ],
        setup: "Describe the sender's scheme in the source's settings, from `header` on.",
        ..OWN
    },
    Provider {
        name: "token",
        title: "Any sender with a token",
        check: Token("bearer: | x-switchboard-token | ?token"),
        setup: "Choose a secret, and have it sent as `Authorization: Bearer`, `X-Switchboard-Token` or `?token=`.",
        ..OWN
    },
    Provider { name: "open", title: "Anyone", check: Open, setup: "There is no secret: nothing is checked.", ..OWN },
];
