//! Each request that reads payloads is one `PayloadRead`.

use super::*;
use crate::cli::process::run;
use crate::support::{ADMIN_TOKEN, Connection, wait_for};

#[test]
fn each_way_of_reading_is_one_event_and_looking_is_none() {
    let gateway = Gateway::running("");
    gateway.connect("default", "inbox", json!({"kind": "pull"}));
    let ids = gateway.push_many(3);
    let [inbox, route] = ["targets/inbox", "routes/draft"].map(|path| format!("/v1/tenants/default/{path}"));
    ids.iter().for_each(|id| drop(gateway.once(&format!("/v1/deliveries/{id}"), "/next_step", "send")));
    run(&gateway, &["deliveries", "--csv"], 0);
    gateway.act("/v1", "replays", json!({"filter": {}, "dry_run": true}));
    assert_eq!((found(&gateway, "tenant=default").len(), reads(&gateway)), (3, vec![]));

    let filter = json!({"contains": "{"});
    gateway.payload(&ids[0]);
    found(&gateway, "contains=absent");
    gateway.get("/v1/deliveries?contains=%7B&limit=2");
    run(&gateway, &["deliveries", "--csv", "--contains", "{"], 0);
    gateway.act(&route, "test", json!({"targets": "inbox"}));
    gateway.act(&route, "test?contains=%7B", json!({"targets": "inbox"}));
    gateway.act("/v1", "replays", json!({"filter": filter, "dry_run": true}));
    gateway.act("/v1", "replays", json!({"filter": filter}));
    gateway.act("/v1", "erasures", json!({"filter": filter, "dry_run": true}));
    let (consumer, token) = gateway.issue(json!({"role": "consumer", "tenant": "default"}));
    (0..2).for_each(|_| {
        drop(gateway.api_as(&token, "POST", &format!("{inbox}/pull"), json!({"lease": "1h"})).expect(200))
    });
    gateway.act("/v1", "erasures", json!({"filter": filter, "reason": "asked"}));

    let (search, test) = (("search", 3), ("route_test", 3));
    let expected =
        [("download", 1), search, ("search", 2), search, test, test, search, search, search, ("pull", 3), search];
    assert_eq!(reads(&gateway), expected.map(|read| json!(read)));
    let pull = &gateway.events("PayloadRead")[9];
    assert_eq!((&pull["by"], &pull["tenant"]), (&json!(format!("token:{consumer}")), &json!("default")));
}

#[test]
fn a_search_is_on_record_though_its_client_hangs_up() {
    let gateway = Gateway::running(OPEN);
    let escapes = gzip("%2525 \\\\\\\\ ".repeat(20_000).as_bytes());
    (0..4).for_each(|_| drop(post(&gateway, &[("Content-Encoding", "gzip")], &escapes)));
    let headers = [("Authorization", format!("Bearer {ADMIN_TOKEN}"))];
    // One that hangs up before its search begins has read nothing, so this is tried until one is too late for that.
    wait_for("an abandoned search to be on record", || {
        let mut client = Connection::open(gateway.admin).unwrap();
        client.write_head("GET", "/v1/deliveries?contains=absent", &headers, 0).unwrap();
        gateway.get("/v1/stats");
        drop(client);
        std::thread::sleep(std::time::Duration::from_millis(200));
        !reads(&gateway).is_empty()
    });
    assert_eq!(reads(&gateway)[0], json!(["search", 4]));
}
