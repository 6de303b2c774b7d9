//! Made-up requests, small but in each provider's shape.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use serde_json::json;

use crate::place::{Place, places};
use crate::{Message, Options, Provider, body};

pub(crate) const TEXT: &str = "A sample from hookledger";

impl Provider {
    /// An unsigned request with a made-up body, or with the given one, which is left as it is. An event or an id that
    /// has no place in the request is left out.
    pub fn sample(&self, options: &Options, event: Option<&str>, id: &str, body: Option<Vec<u8>>) -> Message {
        let event = event.unwrap_or(self.sample_event);
        let given = body.or_else(|| self.sample_body.map(|make| make(event, id).into_bytes()));
        let (is_given, (id_places, event_places)) = (given.is_some(), self.id_and_event(options));
        let is_list = [id_places, event_places].iter().any(|places| places.starts_with("/0/"));
        let plain =
            || if is_list { json!([{"sample": TEXT}]) } else { json!({"sample": TEXT}) }.to_string().into_bytes();
        let body = given.unwrap_or_else(plain);

        let is_form = !body::opens_as_json(&body) && body.contains(&b'=') && !body.trim_ascii().contains(&b' ');
        let content_type = HeaderValue::from_static(if is_form { body::FORM_TYPE } else { "application/json" });
        let mut message =
            Message { url: String::new(), headers: HeaderMap::from_iter([(CONTENT_TYPE, content_type)]), body };
        for (alternatives, value) in [(id_places, id), (event_places, event)].iter().chain(self.sample_headers) {
            let place = places(alternatives).next().filter(|place| !is_given || matches!(place, Place::Header(_)));
            place.map(|place| message.put(place, value));
        }
        message
    }
}

pub(crate) fn forge(event: &str, _id: &str) -> String {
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

pub(crate) fn stripe(event: &str, id: &str) -> String {
    let object =
        json!({"id": "sample", "object": event.split('.').next(), "customer": "cus_sample", "description": TEXT});
    json!({"id": id, "object": "event", "type": event, "livemode": false, "data": {"object": object}}).to_string()
}

pub(crate) fn slack(event: &str, id: &str) -> String {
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

pub(crate) fn message(_event: &str, id: &str) -> String {
    json!({"deliveryId": id, "title": TEXT, "repo": "example/demo"}).to_string()
}
