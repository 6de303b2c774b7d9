//! The API's view of what was received.

use std::io::BufRead;

use serde_json::{Value, json};
use sha2::Digest;

use super::senders::*;
use crate::support::*;

fn time_of(value: &Value) -> jiff::Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

/// Five deliveries, no two in one millisecond.
fn filled() -> (Gateway, Vec<Value>) {
    let gateway = Gateway::running(
        r#"
        [tenants.acme]
        [sources]
        stripe = { provider = "stripe", tenant = "acme", secret = { env = "SECRET" }, known_events = ["invoice.*"] }
        gitea = { provider = "gitea", shared = true, secret = { env = "SECRET" } }
        token = { provider = "token", secret = { env = "SECRET" } }
        "#,
    );
    let requests = [
        ("github", "a", r#"{"note":"Grüße 100% sure"}"#),
        ("stripe", "", r#"{"id":"b","type":"invoice.paid"}"#),
        ("stripe", "", r#"{"id":"c","type":"charge.failed"}"#),
        ("gitea", "a", r#"{"note":"Gr\u00fc\u00dfe"}"#),
        ("token", "x' OR 1=1", "plain Text"),
    ];
    let deliveries = requests.map(|(provider, id, body)| {
        let delivery = gateway.settled(&send(&gateway, provider, id, body.as_bytes()).expect(202).id());
        let now = jiff::Timestamp::now().as_millisecond();
        wait_for("the next millisecond", || jiff::Timestamp::now().as_millisecond() > now);
        delivery
    });
    (gateway, deliveries.into())
}

#[test]
fn every_filter_selects_its_deliveries() {
    let (gateway, all) = filled();
    let (third, position) = (time_of(&all[2]["received_at"]), &all[2]["position"]);
    let in_berlin = third.display_with_offset(jiff::tz::offset(1)).to_string();
    let filters: [(&str, &[usize]); 25] = [
        ("", &[4, 3, 2, 1, 0]),
        ("tenant=acme", &[2, 1]),
        ("source=stripe&status=processed", &[1]),
        ("source=nothing", &[]),
        ("provider=GitHub", &[0]),
        ("event_type=push", &[3, 0]),
        ("status=unknown", &[2]),
        ("status=Ignored", &[3]),
        ("trust_mode=token", &[4]),
        ("external_id=a", &[3, 0]),
        ("external_id=a&source=github", &[0]),
        ("external_id=x%27+OR+1%3D1", &[4]),
        ("contains=gr%C3%9C%C3%9Fe", &[3, 0]),
        ("contains=%25", &[0]),
        ("contains=plain+text", &[4]),
        (&format!("since={third}"), &[4, 3, 2]),
        (&format!("until={third}"), &[1, 0]),
        (&format!("since={in_berlin}"), &[4, 3, 2]),
        (&format!("since={}", in_berlin.replace('+', "%2B")), &[4, 3, 2]),
        (&format!("until={}", in_berlin.replace('T', "%20")), &[1, 0]),
        ("since=1969-01-01&until=2999-01-01", &[4, 3, 2, 1, 0]),
        (&format!("as_of={position}"), &[2, 1, 0]),
        (&format!("as_of={third}"), &[2, 1, 0]),
        (&format!("as_of={}&status=pending", all[1]["position"]), &[1]),
        ("as_of=2001-01-01", &[]),
    ];
    for (filter, expected) in filters {
        let found = gateway.items(&format!("/v1/deliveries?{filter}"));
        let index = |found: &Value| all.iter().position(|own| own["id"] == found["id"]).unwrap();
        assert_eq!(found.iter().map(index).collect::<Vec<_>>(), expected, "{filter}");
    }
    assert_eq!(all[3]["tenant"], Value::Null);
}

#[test]
fn stats_add_up_now_and_at_any_earlier_point() {
    let (gateway, all) = filled();
    send(&gateway, "stripe", "", br#"{"id":"b"}"#).expect(200);
    gateway.post("/webhook/token", &[], b"").expect(403);
    let counts = |query: &str| {
        let stats = gateway.get(&format!("/v1/stats?{query}"));
        let deliveries = ["total", "pending", "processed", "failed", "ignored", "unknown"];
        json!([deliveries.map(|name| &stats["deliveries"][name]), stats["duplicates"], stats["rejections"]])
    };
    assert_eq!(counts(""), json!([[5, 0, 3, 0, 1, 1], 1, 1]));
    assert_eq!(counts("tenant=acme"), json!([[2, 0, 1, 0, 0, 1], 1, 0]));
    assert_eq!(counts(&format!("as_of={}", all[1]["position"])), json!([[2, 1, 1, 0, 0, 0], 0, 0]));
    assert_eq!(
        counts(&format!("tenant=default&as_of={}", time_of(&all[3]["received_at"]))),
        json!([[1, 0, 1, 0, 0, 0], 0, 0])
    );
    let (stats, events) = (gateway.get("/v1/stats"), gateway.items("/v1/events").len());
    assert_eq!((&stats["head"], &stats["projected"]), (&json!(events), &json!(events)));
}

#[test]
fn pages_cover_a_list_once_while_it_grows() {
    let gateway = Gateway::running(SOURCES);
    let ids: Vec<_> = (0..51).map(|_| gateway.deliver("github", "push", "{}")).collect();
    (0..4).for_each(|_| drop(gateway.post("/webhook/token", &[], b"")));
    gateway.settle();
    assert_eq!(gateway.get("/v1/deliveries")["items"].as_array().unwrap().len(), 50);
    assert_eq!(gateway.get("/v1/deliveries?limit=51")["next_cursor"], Value::Null);
    let history = format!("deliveries/{}/events?limit=1", ids[0]);
    for list in [
        "events?limit=7",
        "events?type=DeliveryReceived&limit=17",
        "rejections?limit=2",
        "actors?limit=3",
        "sources?limit=2",
        &history,
        "deliveries?contains=%7B&limit=20",
        "deliveries?limit=7",
    ] {
        let whole = gateway.items(&format!("/v1/{}", list.split_once("limit").unwrap().0));
        let (mut paged, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(from) = cursor {
            let mut page = gateway.get(&format!("/v1/{list}&cursor={from}"));
            paged.append(page["items"].as_array_mut().unwrap());
            cursor = page["next_cursor"].as_str().map(Into::into);
            if list.starts_with("deliveries?") {
                gateway.settled(&gateway.deliver("github", "push", "{}"));
            }
        }
        let identities = |items: &[Value]| {
            items.iter().map(|item| json!([item["id"], item["name"], item["position"]])).collect::<Vec<_>>()
        };
        assert!(whole.len() > 1, "{list}");
        assert_eq!(identities(&paged), identities(&whole), "{list}");
    }
}

#[test]
fn a_delivery_has_its_request_its_history_and_its_readers_on_record() {
    let (gateway, body) = (Gateway::running(SOURCES), b"<script>1</script>");
    let headers = [("Content-Type", "text/html"), ("X-Twice", "a"), ("x-twice", "b"), ("Idempotency-Key", "one")];
    let post = || gateway.post("/webhook/open?a=%20b", &headers.map(|(name, value)| (name, value.into())), body).id();
    let (id, delivery) =
        (post(), gateway.settled(&gateway.items("/v1/deliveries")[0]["id"].as_str().unwrap().to_uppercase()));
    assert_eq!((&delivery["headers"]["x-twice"], &delivery["query"]), (&json!("a, b"), &json!("a=%20b")));
    assert_eq!((&delivery["content_type"], &delivery["targets"]), (&json!("text/html"), &json!([])));
    assert_eq!(delivery["payload_sha256"], hex::encode(sha2::Sha256::digest(body)));
    post();
    let download = gateway.api("GET", &format!("/v1/deliveries/{id}/payload"), Value::Null).expect(200);
    assert_eq!(download.header("content-type"), Some("application/octet-stream"));
    assert!(download.header("content-disposition").unwrap().starts_with("attachment"));

    let history = gateway.items(&format!("/v1/deliveries/{id}/events"));
    let told: Vec<_> = history.iter().map(|event| json!([event["type"], event["data"]["delivery"]])).collect();
    let expected = ["DeliveryReceived", "DeliveryProcessed", "DeliveryDuplicated", "PayloadRead"];
    assert_eq!(told, expected.map(|kind| json!([kind, id])));
    assert_eq!((&history[0]["by"], &history[3]["by"]), (&json!("source:open"), &json!("token:admin")));
    assert_eq!(gateway.items(&format!("/v1/events?after={}", history[0]["position"])), history[1..]);

    (0..3).for_each(|_| drop(gateway.deliver("github", "push", "{}")));
    gateway.get("/v1/deliveries?contains=absent");
    let reads: Vec<_> = gateway.events("PayloadRead").iter().map(|event| event["data"]["count"].clone()).collect();
    assert_eq!(reads, [1, 4]);
}

fn next_streamed(stream: &mut Connection) -> Value {
    let mut lines = (&mut stream.0).lines().map(Result::unwrap);
    let id = lines.find_map(|line| line.strip_prefix("id: ").map(str::to_owned)).unwrap();
    let event: Value = serde_json::from_str(lines.next().unwrap().strip_prefix("data: ").unwrap()).unwrap();
    assert_eq!(event["position"].to_string(), id);
    event
}

#[test]
fn the_stream_resumes_follows_and_does_not_hold_up_a_stop() {
    let (mut gateway, _) = filled();
    let open = |query: &str, last: &str| {
        let headers = [("Authorization", format!("Bearer {ADMIN_TOKEN}")), ("Last-Event-ID", last.into())];
        let mut stream = Connection::open(gateway.admin).unwrap();
        let reply = stream.request("GET", &format!("/v1/events/stream?{query}"), &headers, b"").unwrap().expect(200);
        assert_eq!(reply.header("content-type"), Some("text/event-stream"));
        stream
    };
    let (mut resumed, mut rejections) = (open("after=1", "3"), open("type=DeliveryRejected", ""));
    gateway.items("/v1/events?after=3").iter().for_each(|event| assert_eq!(next_streamed(&mut resumed), *event));
    let id = gateway.deliver("github", "push", "{}");
    assert_eq!(next_streamed(&mut resumed)["data"]["delivery"], id);
    gateway.post("/webhook/token", &[], b"").expect(403);
    assert_eq!(next_streamed(&mut rejections)["data"]["reason"], "missing_token");
    gateway.stop();
    assert!(rejections.0.lines().map(Result::unwrap).any(|line| line == "0"), "the stream has a proper end");
}

#[test]
fn errors_are_problems_that_name_the_cause() {
    let gateway = Gateway::running("");
    let absent = format!("/v1/deliveries/{}", fresh_id());
    let invalid = [
        "deliveries?limit=0",
        "deliveries?limit=1001",
        "deliveries?cursor=x",
        "deliveries?status=done",
        "deliveries?stauts=failed",
        "deliveries?source=a&source=b",
        "deliveries?since=01/02/2027",
        "deliveries?until=2027-01-02T08:00:00",
        "deliveries?as_of=-1",
        "events?after=x",
        "events?type=Nothing",
        "stats?as_of=yesterday",
        "rejections?sauce=x",
    ];
    let problem = |method, path: &str, status: u16| {
        let reply = gateway.api(method, path, Value::Null);
        assert_eq!((reply.status, reply.header("content-type")), (status, Some("application/problem+json")), "{path}");
        assert!(reply.json()["status"] == status && reply.json()["code"].is_string());
        reply.json()["detail"].as_str().unwrap().to_owned()
    };
    for path in invalid {
        let (detail, name) = (problem("GET", &format!("/v1/{path}"), 422), path.split(['?', '=']).nth(1).unwrap());
        assert!(detail.contains(name), "{path}: {detail}");
    }
    for path in
        [&absent, &format!("{absent}/payload"), &format!("{absent}/events"), "/v1/deliveries/%ff", "/v1/nothing"]
    {
        problem("GET", path, 404);
    }
    problem("POST", "/v1/actors/nobody/restart", 404);
    problem("DELETE", "/v1/events", 405);
    let far = u64::MAX;
    assert_eq!(gateway.get(&format!("/v1/events?after={far}"))["items"], json!([]));
    assert_eq!(gateway.get(&format!("/v1/deliveries?as_of={far}&until=9999-01-01&cursor=0"))["items"], json!([]));
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(fields) => {
            value["$ref"].as_str().into_iter().chain(fields.values().flat_map(references)).collect()
        }
        Value::Array(items) => items.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn the_openapi_document_is_whole_and_each_of_its_paths_needs_the_token() {
    let gateway = Gateway::running("");
    let document = gateway.get("/openapi.json");
    let mut dangling = references(&document);
    assert!(dangling.contains(&"#/components/schemas/Problem"));
    dangling.retain(|reference| document.pointer(&reference[1..]).is_none());
    assert_eq!(dangling, [""; 0]);
    let schemas = &document["components"]["schemas"];
    assert_eq!(schemas["TargetKind"]["enum"][0], "http");
    assert_eq!(schemas["Target"]["properties"]["url"]["writeOnly"], true);
    assert_eq!(schemas["Source"]["properties"]["secret"]["items"]["type"], "string");
    for path in ["/v1/deliveries", "/v1/deliveries/{id}/payload", "/v1/events/stream", "/v1/stats", "/metrics"] {
        assert!(document["paths"][path]["get"].is_object(), "{path}");
    }
    for (path, operations) in document["paths"].as_object().unwrap() {
        let path = path.replace(['{', '}'], "");
        for method in operations.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let bare = Connection::open(gateway.admin).unwrap().request(&method, &path, &[], b"").unwrap();
            let wrong = gateway.api_as(&ADMIN_TOKEN[1..], &method, &path, Value::Null);
            assert_eq!((bare.status, wrong.status), (401, 401), "{method} {path}");
            assert_eq!(bare.header("www-authenticate"), Some("Bearer"));
        }
    }
    for probe in ["/healthz", "/readyz"] {
        Connection::open(gateway.admin).unwrap().request("GET", probe, &[], b"").unwrap().expect(200);
    }
}
