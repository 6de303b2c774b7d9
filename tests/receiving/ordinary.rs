//! Requests that are odd to look at, and that real senders make.

use serde_json::json;

use super::senders::*;
use crate::support::*;

const FORM: &str = "application/x-www-form-urlencoded";

#[test]
fn forms_are_verified_as_their_sender_signs_them() {
    let gateway = Gateway::running(SOURCES);
    let (form, decoded) = (b"payload=%7B%22action%22%3A+%22opened%22%7D", br#"{"action": "opened"}"#);
    for content_type in [FORM, "Application/X-WWW-Form-Urlencoded; charset=utf-8"] {
        let (github, gitea) =
            (github_headers(SECRET, "issues", &fresh_id(), form), gitea_headers(SECRET, &fresh_id(), decoded));
        for (provider, headers) in [("github", github), ("gitea", gitea)] {
            let id = gateway.post("/webhook", &with(headers, "Content-Type", content_type), form).expect(202).id();
            let delivery = shown(&gateway, &id);
            assert_eq!((&delivery["provider"], &delivery["action"]), (&json!(provider), &json!("opened")));
            assert_eq!(delivery["content_type"], content_type);
            assert_eq!(gateway.payload(&id), form);
        }
    }
    let command = b"command=%2Fdeploy&text=now&trigger_id=1.2";
    let headers = with(slack_headers(SECRET, now_seconds(), command), "Content-Type", FORM);
    let reply = gateway.post("/webhook/slack", &headers, command).expect(200);
    assert_eq!(shown(&gateway, &reply.id())["event_type"], "/deploy");
}

#[test]
fn any_verified_body_is_kept_exactly_and_read_as_far_as_it_can_be() {
    let mut gateway = Gateway::running("");
    let deep = format!(r#"{{"action":"a","n":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let bodies: [(&[u8], _); 10] = [
        (br#"{"t":"a\u0000b","action":"a"}"#, Some("a")),
        (br#"{"t":"\ud83c","action":"a"}"#, Some("a")),
        (b"{\"t\":\"caf\xe9\",\"action\":\"a\"}", Some("a")),
        (b"{\"n\":\"a\\u2028b\xe2\x80\xa8\", \"u\":\"\\/x\",\"action\":\"a\"}\n", Some("a")),
        (b"\xef\xbb\xbf{\"action\":\"a\"}\r\n", Some("a")),
        (br#"{"action":"\ud83c"}"#, None),
        (b"", None),
        (b"\0\xff not JSON", None),
        (b"[1]", None),
        (deep.as_bytes(), None),
    ];
    let ids = bodies.map(|(body, _)| send(&gateway, "github", &fresh_id(), body).expect(202).id());
    gateway.start();
    for (id, (body, action)) in ids.iter().zip(bodies) {
        let delivery = gateway.settled(id);
        assert_eq!(delivery["status"], "processed");
        assert!(action.is_none_or(|action| delivery["action"] == action), "{delivery}");
        assert_eq!(gateway.payload(id), body);
    }
}

#[test]
fn a_compressed_body_is_kept_as_it_came_and_read_inflated() {
    let (gateway, body) = (Gateway::running(""), gzip(br#"{"action":"squeezed"}"#));
    let headers = with(github_headers(SECRET, "push", "one", &body), "Content-Encoding", "gzip");
    let id = gateway.post("/webhook", &headers, &body).expect(202).id();
    assert_eq!(gateway.get("/v1/deliveries?contains=squeezed")["items"][0]["action"], "squeezed");
    assert_eq!(gateway.payload(&id), body);
}

#[test]
fn chunks_and_a_wait_for_100_continue_change_nothing() {
    let (gateway, body) = (Gateway::running(SOURCES), r#"{"t":"🎉"}"#.as_bytes());
    let mut connection = Connection::open(gateway.ingress).unwrap();
    let (name, value) = &custom_headers(SECRET, body)[0];
    let head = format!("POST /webhook HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n{name}: {value}\r\n\r\n");
    connection.write(head.as_bytes()).unwrap();
    for chunk in [&body[..8], &body[8..], b""] {
        connection.write(&[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat()).unwrap();
    }
    assert_eq!(gateway.payload(&connection.read_reply().unwrap().expect(202).id()), body);

    connection.write_head("POST", "/webhook/open", &[("Expect", "100-continue".into())], body.len()).unwrap();
    connection.read_reply().unwrap().expect(100);
    connection.write(body).unwrap();
    assert_eq!(gateway.payload(&connection.read_reply().unwrap().expect(202).id()), body);
}

#[test]
fn large_numeric_ids_keep_their_digits() {
    let gateway = Gateway::running(SOURCES);
    for digits in ["9007199254740993", "9007199254740992"] {
        let id = send(&gateway, "custom", "", format!(r#"{{"deliveryId":{digits}}}"#).as_bytes()).expect(202).id();
        let found = gateway.items(&format!("/v1/deliveries?external_id={digits}"));
        assert_eq!((found.len(), &found[0]["id"], &found[0]["external_id"]), (1, &json!(id), &json!(digits)));
    }
}

#[test]
fn a_secret_files_line_ending_is_not_part_of_it() {
    let mut gateway = Gateway::new("[sources.gitea]\nprovider = 'gitea'\nsecret = { file = 'secret.txt' }");
    for (start, end) in [("", "\n"), ("", "\r\n"), ("\u{feff}", "\r\n")] {
        std::fs::write(gateway.path("secret.txt"), format!("{start}{SECRET}{end}")).unwrap();
        gateway.start();
        send(&gateway, "gitea", &fresh_id(), b"{}").expect(202);
    }
    std::fs::write(gateway.path("secret.txt"), "\n").unwrap();
    assert!(gateway.try_start().unwrap_err().contains("empty"));
}

#[test]
fn slacks_retry_of_an_unseen_event_is_stored() {
    let (gateway, body) = (Gateway::running(SOURCES), body_with_id("Ev1"));
    let ids = [(-280, "1"), (20, "2")].map(|(offset, number)| {
        let headers = with(slack_headers(SECRET, now_seconds() + offset, &body), "X-Slack-Retry-Num", number);
        gateway.post("/webhook/slack", &headers, &body).expect(200).id()
    });
    assert_eq!(ids[0], ids[1]);
    assert_eq!(shown(&gateway, &ids[0])["duplicates"], 1);
}

#[test]
fn either_of_stripes_signatures_may_be_the_right_one() {
    let (gateway, at) = (Gateway::running(SOURCES), now_seconds());
    for secrets in [[SECRET, "other"], ["other", SECRET]] {
        let body = body_with_id(&fresh_id());
        let [first, second] = secrets.map(|secret| hmac_hex(secret, &[format!("{at}.").as_bytes(), &body]));
        let headers = [("Stripe-Signature", format!("t={at},v1={first},v1={second}"))];
        gateway.post("/webhook/stripe", &headers, &body).expect(202);
    }
}
