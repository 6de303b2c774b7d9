use serde_json::{Value, json};

use super::TENANTS;
use crate::support::{Gateway, SECRET, fresh_id, github_headers, wait_for};

#[test]
fn the_closest_lifetime_applies_and_pending_deliveries_never_expire() {
    let gateway = Gateway::running(&format!(
        r#"
        [retention]
        payloads = "100ms"
        {TENANTS}
        [tenants.keeper]
        retention = "forever"
        [sources.keeper]
        provider = "auto"
        secret = {{ env = "SECRET" }}
        [sources."keeper.brief"]
        provider = "github"
        secret = {{ env = "SECRET" }}
        retention = {{ payloads = "100ms", unresolved = "100ms" }}
        known_events = ["push"]
        [sources."acme.strict"]
        provider = "github"
        secret = {{ env = "SECRET" }}
        known_events = ["push"]
        "#
    ));
    let cases = [
        ("acme", "push", true),
        ("acme", "wait", false),
        ("acme.strict", "odd", false),
        ("keeper", "push", false),
        ("keeper.brief", "push", true),
        ("keeper.brief", "odd", true),
    ];
    let ids = cases.map(|(source, event, _)| gateway.deliver(source, event, "{}"));
    for (id, _) in ids.iter().zip(cases).filter(|(_, case)| case.2) {
        wait_for("it to expire", || gateway.is_erased(id));
    }
    gateway.outlive("rival");
    assert_eq!(ids.each_ref().map(|id| gateway.is_erased(id)), cases.map(|case| case.2));
    assert_eq!(gateway.get(&format!("/v1/deliveries/{}", ids[0]))["erasure"]["cause"], "retention");
}

#[test]
fn a_lifetime_set_later_reaches_old_payloads_and_dedup_outlives_them() {
    let mut gateway = Gateway::running("");
    let headers = github_headers(SECRET, "push", &fresh_id(), b"{}");
    let id = gateway.post("/webhook/github", &headers, b"{}").expect(202).id();
    gateway.settled(&id);
    gateway.stop();
    gateway.write_config("retention = \"100ms\"");
    gateway.start();
    wait_for("it to expire", || gateway.is_erased(&id));
    assert_eq!(gateway.post("/webhook/github", &headers, b"{}").expect(200).id(), id);
    assert_eq!(gateway.events("RetentionSet")[0]["by"], "file");
}

#[test]
fn a_deleted_tenant_keeps_its_lifetime() {
    let gateway = Gateway::running("retention = \"100ms\"");
    gateway.add_tenant("bank", json!({"retention": {"payloads": "3650d"}}));
    let id = gateway.deliver("bank", "push", "{}");
    gateway.settled(&id);
    gateway.api("DELETE", "/v1/tenants/bank", Value::Null).expect(204);
    gateway.outlive("github");
    assert!(!gateway.is_erased(&id));
}

#[test]
fn a_source_name_that_changes_hands_leaves_the_first_tenants_lifetime_alone() {
    let gateway = Gateway::running(TENANTS);
    let give_to = |tenant, retention| {
        gateway.put(
            "/v1/sources/billing",
            json!({"provider": "github", "secret": SECRET, "tenant": tenant, "retention": retention}),
        )
    };
    give_to("acme", "forever");
    let id = gateway.deliver("billing", "push", "{}");
    gateway.settled(&id);
    give_to("rival", "100ms");
    gateway.outlive("billing");
    assert!(!gateway.is_erased(&id));
}

#[test]
fn a_lifetime_that_could_be_misread_stops_the_start() {
    for (value, cause) in
        [("30", "lifetime"), ("\"30\"", "needs a unit"), ("\"0d\"", "ambiguous"), ("\"1 month\"", "30s")]
    {
        let printed = Gateway::new(&format!("retention = {value}")).try_start().unwrap_err();
        assert!(printed.contains("hookledger.toml:1") && printed.contains(cause), "{value}: {printed}");
    }
}

#[test]
#[ignore = "needs libfaketime"]
fn what_came_while_the_clock_was_ahead_expires_by_the_right_time() {
    let mut gateway = Gateway::new("retention = '30d'").with_clock("+400d").started();
    let id = gateway.deliver("github", "push", "{}");
    gateway.settled(&id);
    gateway.stop();
    gateway.set_clock("+0d");
    gateway.start();
    gateway.first_event("ClockJumped");
    assert!(!gateway.is_erased(&id));
    assert!(gateway.reload("retention = '100ms'"));
    wait_for("it to expire", || gateway.is_erased(&id));
}

#[test]
#[ignore = "needs libfaketime"]
fn a_clock_that_jumps_erases_nothing_until_it_is_confirmed() {
    let config = "retention = \"30d\"\n[sources.brief]\nprovider = \"github\"\nsecret = { env = \"SECRET\" }\nretention = \"100ms\"";
    for is_running in [true, false] {
        let mut gateway = Gateway::new(config).with_clock("+0d").started();
        let id = gateway.deliver("github", "push", "{}");
        gateway.settled(&id);
        if !is_running {
            gateway.stop();
        }
        gateway.set_clock("+400d");
        if !is_running {
            gateway.start();
        }
        wait_for("the jump to be noticed", || !gateway.events("ClockJumped").is_empty());
        gateway.start();
        gateway.outlive("brief");
        assert!(!gateway.is_erased(&id));
        assert_eq!(gateway.get("/v1/retention")["clock_jumps"].as_array().unwrap().len(), 1);

        gateway.api("POST", "/v1/retention/confirm-clock", Value::Null).expect(200);
        wait_for("it to expire", || gateway.is_erased(&id));
    }
}
