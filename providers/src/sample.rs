//! Made-up bodies, small but in each provider's shape.

use serde_json::json;

const TEXT: &str = "A sample from hookledger";

pub(crate) struct Sample {
    /// Used when the caller names none.
    pub event: &'static str,
    pub body: fn(event: &str, id: &str) -> String,
}

pub(crate) const FORGE: Sample = Sample { event: "push", body: forge };
pub(crate) const STRIPE: Sample = Sample { event: "invoice.paid", body: stripe };
pub(crate) const SLACK: Sample = Sample { event: "app_mention", body: slack };
pub(crate) const MESSAGE: Sample = Sample { event: "custom", body: message };

fn forge(event: &str, _id: &str) -> String {
    let mut body = match event {
        "ping" => json!({"zen": TEXT, "hook_id": 1}),
        "push" => json!({"ref": "refs/heads/main", "commits": [{"id": "1".repeat(40), "message": TEXT}]}),
        "issues" => json!({"action": "opened", "issue": {"number": 1, "title": TEXT}}),
        "pull_request" => json!({
            "action": "opened",
            "pull_request": {"number": 2, "title": TEXT, "head": {"ref": "topic"}, "base": {"ref": "main"}},
        }),
        _ => json!({"action": "created"}),
    };
    body["repository"] = json!({"name": "demo", "full_name": "example/demo", "owner": {"login": "example"}});
    body["sender"] = json!({"login": "example"});
    body.to_string()
}

fn stripe(event: &str, id: &str) -> String {
    let object =
        json!({"id": "sample", "object": event.split('.').next(), "customer": "cus_sample", "description": TEXT});
    json!({"id": id, "object": "event", "type": event, "livemode": false, "data": {"object": object}}).to_string()
}

fn slack(event: &str, id: &str) -> String {
    if event.starts_with('/') {
        let fields = [("command", event), ("text", TEXT), ("team_id", "T0SAMPLE"), ("trigger_id", id)];
        return form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    }
    if event == "url_verification" {
        return json!({"type": event, "challenge": id}).to_string();
    }
    let event = json!({"type": event, "text": TEXT, "channel": "C0SAMPLE"});
    json!({"type": "event_callback", "team_id": "T0SAMPLE", "event_id": id, "event": event}).to_string()
}

fn message(_event: &str, id: &str) -> String {
    json!({"deliveryId": id, "title": TEXT, "repo": "example/demo"}).to_string()
}
