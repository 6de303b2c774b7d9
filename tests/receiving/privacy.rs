//! Nothing private is readable in any file, event, metric or log line.

use serde_json::json;

use super::senders::*;
use crate::support::*;

const ADDRESS: &str = "203.0.113.77";

#[test]
fn nothing_private_is_left_in_the_clear() {
    let mut gateway = Gateway::new(&format!("trusted_proxies = ['127.0.0.1']\n{SOURCES}"));
    gateway.env.insert("HOOKLEDGER_LOG".into(), "trace".into());
    gateway.start();
    // Random, so that compression alone cannot hide them.
    let [payload, forged, chosen_id, nonce, header, cookie, query, guess, api_secret] = [(); 9].map(|()| fresh_id());
    let mut proofs = vec![SECRET.into(), ADMIN_TOKEN.into(), cookie.clone(), guess.clone(), api_secret.clone()];
    gateway.put("/v1/sources/made", json!({"provider": "github", "secret": api_secret}));

    let body = json!({"deliveryId": chosen_id, "note": payload}).to_string();
    for provider in ["github", "gitea", "stripe", "slack", "custom", "token", "open"] {
        let path = format!("/webhook/{provider}?note={query}&token={SECRET}");
        let mut headers = match provider {
            "custom" => nonce_headers(SECRET, now_seconds(), &nonce, body.as_bytes()),
            "token" | "open" => headers_of(provider, SECRET, &chosen_id, body.as_bytes()),
            _ => headers_of(provider, SECRET, "assigned", body.as_bytes()),
        };
        headers.extend([("X-Note", header.clone()), ("Cookie", cookie.clone()), ("X-Forwarded-For", ADDRESS.into())]);
        let delivery = gateway.settled(&gateway.post(&path, &headers, body.as_bytes()).id());
        assert_eq!((&delivery["headers"]["x-note"], &delivery["source_ip"]), (&json!(header), &json!(ADDRESS)));
        assert_eq!(delivery["headers"]["cookie"], "«redacted»");
        assert_eq!(delivery["query"], format!("note={query}&token=«redacted»"));

        let forgery = headers_of(provider, &guess, &forged, forged.as_bytes());
        if provider != "open" {
            let reply = gateway.post(&format!("/webhook/{provider}?token={guess}"), &forgery, forged.as_bytes());
            assert!(matches!(reply.status, 401 | 403));
        }
        let signatures = headers.iter().chain(&forgery).filter(|(name, _)| name.contains("Signature"));
        proofs.extend(signatures.map(|(_, value)| value[value.len() - 64..].to_owned()));
        proofs.iter().for_each(|proof| assert!(!delivery.to_string().contains(proof), "{proof} in {delivery}"));
    }
    gateway.post(&format!("/webhook/{forged}"), &[], forged.as_bytes()).expect(404);
    gateway.api_as(&guess, "GET", "/v1/stats", json!(null)).expect(401);
    assert_eq!(gateway.items(&format!("/v1/deliveries?contains={payload}")).len(), 7);
    let plain_hash = gateway.items("/v1/deliveries")[0]["id"].as_str().map(|id| shown(&gateway, id)).unwrap();
    let plain_hash = plain_hash["payload_sha256"].as_str().unwrap().to_owned();

    let mut places: Vec<_> = ["/v1/events", "/v1/rejections", "/v1/sources"]
        .map(|path| (path.to_owned(), json!(gateway.items(path)).to_string()))
        .into();
    places.push(("/metrics".into(), metrics(&gateway)));
    gateway.stop();
    for file in files_under(&gateway.path("")).into_iter().filter(|file| !file.ends_with("reserve")) {
        let bytes = std::fs::read(&file).unwrap();
        places.push((file.display().to_string(), String::from_utf8_lossy(&bytes).into_owned()));
    }
    for private in
        proofs.into_iter().chain([payload, forged, chosen_id, nonce, header, query, plain_hash, ADDRESS.into()])
    {
        places.iter().for_each(|(place, text)| assert!(!text.contains(&private), "{private} is in {place}"));
    }
}

#[test]
fn only_a_trusted_proxy_is_believed_about_the_address() {
    let gateway = Gateway::running(SOURCES);
    let forwarded = [("X-Forwarded-For", format!("198.51.100.1, {ADDRESS}, 10.1.2.3"))];
    for (proxies, address) in [("", "127.0.0.1"), ("'127.0.0.1'", "10.1.2.3"), ("'127.0.0.0/8', '10.0.0.0/8'", ADDRESS)]
    {
        assert!(gateway.reload(&format!("trusted_proxies = [{proxies}]\n{SOURCES}")));
        assert_eq!(shown(&gateway, &gateway.post("/webhook/open", &forwarded, b"").id())["source_ip"], address);
    }
    gateway.post("/webhook/github", &with(forwarded.into(), "X-GitHub-Event", "push"), b"{}").expect(401);
    let line: serde_json::Value = serde_json::from_str(gateway.log().lines().last().unwrap()).unwrap();
    let said = ["source", "event_type", "reason", "address"].map(|name| line[name].as_str());
    assert_eq!(said, ["github", "push", "missing_signature", ADDRESS].map(Some));
    assert!(!json!(gateway.items("/v1/events")).to_string().contains(ADDRESS));
}
