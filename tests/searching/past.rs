//! `as_of` on configuration and on one delivery.

use std::collections::BTreeMap;

use super::*;
use crate::support::{Handler, Reaction, SECRET};

const FILE: &str = "[tenants.filed]\n[targets.box]\ntenant = 'filed'\nkind = 'pull'\n\
                    [routes.all]\ntenant = 'filed'\ntargets = 'box'\n[sources.open]\nprovider = 'open'\n";

/// Every object that the API lists, by its path.
fn listed(gateway: &Gateway, as_of: &str) -> BTreeMap<String, Value> {
    let list = |path: String| {
        let items = gateway.items(&format!("{path}?as_of={as_of}")).into_iter();
        items.map(move |item| (format!("{path}/{}", item["id"].as_str().unwrap()), item))
    };
    let tenants: Vec<_> = list("/v1/tenants".into()).collect();
    let within = tenants.iter().flat_map(|(path, _)| ["targets", "routes"].map(|kind| format!("{path}/{kind}")));
    within.chain(["/v1/sources".into(), "/v1/tokens".into()]).flat_map(list).chain(tenants.clone()).collect()
}

/// The same paths, each with its last change and whether it is held, folded from the events as the docs describe them.
fn fold(objects: &mut BTreeMap<String, Value>, event: &Value) {
    let (kind, data) = (event["type"].as_str().unwrap(), &event["data"]);
    let path = |kind: &str, id: &Value| match (kind.to_lowercase().as_str(), id.as_str().unwrap()) {
        (kind @ ("target" | "route"), id) => format!("/v1/tenants/{}/{kind}s/{id}", event["tenant"].as_str().unwrap()),
        (kind, id) => format!("/v1/{kind}s/{id}"),
    };
    let fresh = json!({"changed": {"position": event["position"], "at": event["at"], "by": event["by"]}, "held": null});
    let mut hold = |path: String, state: Value| objects.get_mut(&path).unwrap()["held"] = state;
    match (kind, kind.strip_suffix("Saved").or((kind == "TokenIssued").then_some("Token"))) {
        ("LedgerCreated", _) => drop(objects.insert("/v1/tenants/default".into(), fresh)),
        (_, Some(kind)) => drop(objects.insert(path(kind, &data["id"]), fresh)),
        ("DeclarationWithdrawn", _) => hold(path(data["kind"].as_str().unwrap(), &data["id"]), "left_the_file".into()),
        ("TargetPaused", _) => hold(path("target", &data["target"]), "paused".into()),
        ("TargetResumed", _) => hold(path("target", &data["target"]), Value::Null),
        _ => {
            if let Some(kind) = kind.strip_suffix("Deleted").or(kind.strip_suffix("Revoked")) {
                let gone = path(kind, &data["id"]);
                objects.retain(|path, _| *path != gone && !path.starts_with(&format!("{gone}/")));
            }
        }
    }
}

/// Changes every kind of object in every way, and gives what the lists showed after each change, by the log's head.
fn varied_history(gateway: &Gateway) -> Vec<(Value, BTreeMap<String, Value>)> {
    let (app, mut seen) = ("/v1/tenants/acme/targets/app", Vec::new());
    let delete = |path: &str| drop(gateway.api("DELETE", path, Value::Null).expect(204));
    let steps: [&dyn Fn(); 14] = [
        &|| gateway.add_tenant("acme", json!({})),
        &|| gateway.connect("acme", "app", json!({"kind": "pull"})),
        &|| drop(gateway.deliver("acme", "push", "{}")),
        &|| drop(gateway.issue(json!({"role": "consumer", "tenant": "acme"}))),
        &|| drop(gateway.act(app, "pause", Value::Null)),
        &|| drop(gateway.put("/v1/tenants/acme/routes/app", json!({"targets": "app", "enabled": false}))),
        &|| drop(gateway.put("/v1/sources/moving", json!({"provider": "github", "tenant": "acme", "secret": SECRET}))),
        &|| drop(gateway.put("/v1/sources/moving", json!({"provider": "gitea", "tenant": "default"}))),
        &|| drop(gateway.act(app, "resume", Value::Null)),
        &|| assert!(gateway.reload("[tenants.filed]\ninstallations = [7]")),
        &|| delete("/v1/tenants/acme/routes/app"),
        &|| delete(app),
        &|| delete("/v1/tenants/acme"),
        &|| assert!(gateway.reload(FILE)),
    ];
    for step in steps {
        step();
        seen.push((gateway.get("/v1/stats")["head"].clone(), listed(gateway, "")));
    }
    seen
}

#[test]
fn configuration_as_of_each_position_is_the_fold_of_the_events_up_to_it() {
    let gateway = Gateway::running(FILE);
    let seen = varied_history(&gateway);
    let mut model = BTreeMap::new();
    assert_eq!(listed(&gateway, "0"), model);
    for event in gateway.items("/v1/events") {
        fold(&mut model, &event);
        let as_of = event["position"].to_string();
        let outline = |(path, object): (String, Value)| {
            assert_eq!(gateway.get(&format!("{path}?as_of={as_of}")), object);
            let held = object["state"].as_str().filter(|state| ["paused", "left_the_file"].contains(state));
            (path, json!({"changed": object["changed"], "held": held}))
        };
        assert_eq!(listed(&gateway, &as_of).into_iter().map(outline).collect::<BTreeMap<_, _>>(), model, "{event}");
    }
    for (head, mut then) in seen {
        let mut past = listed(&gateway, &head.to_string());
        for object in past.values_mut().chain(then.values_mut()) {
            object.as_object_mut().unwrap().retain(|field, _| !["health", "name"].contains(&field.as_str()));
        }
        assert_eq!(past, then);
    }
}

#[test]
fn the_route_that_sent_a_delivery_and_who_set_it_outlive_the_route() {
    let (gateway, handler) = (Gateway::running(""), Handler::start(|_| Reaction::Status(400)));
    let route = "/v1/tenants/acme/routes/pushes";
    ["acme", "rival"].into_iter().for_each(|tenant| gateway.add_tenant(tenant, json!({})));
    gateway.put("/v1/tenants/acme/targets/app", json!({"url": handler.url(), "allow_private": true}));
    let (admin, admins_token) = gateway.issue(json!({"role": "admin", "tenant": "acme"}));
    gateway.api_as(&admins_token, "PUT", route, json!({"targets": "app", "match": {"event": "push"}})).expect(201);
    let id = gateway.deliver("acme", "push", "{}");
    let failed = gateway.settled(&id);
    gateway.api("DELETE", route, Value::Null).expect(204);
    gateway.api("DELETE", &format!("/v1/tokens/{admin}"), Value::Null).expect(204);
    gateway.replay(&id, json!({"targets": "app"})).expect(202);
    gateway.settled(&id);

    let history = gateway.items(&format!("/v1/deliveries/{id}/events"));
    let detail = |as_of: u64| gateway.api("GET", &format!("/v1/deliveries/{id}?as_of={as_of}"), Value::Null);
    let positions = || history.iter().map(|event| event["position"].as_u64().unwrap());
    detail(positions().next().unwrap() - 1).expect(404);
    let outline = |delivery: Value| json!([delivery["status"], delivery["attempts"], delivery["targets"][0]["tries"]]);
    let expected = [1, 2].into_iter().flat_map(|attempt| {
        let before = (attempt == 2).then_some(1);
        [("pending", before), ("pending", Some(0)), ("pending", Some(1)), ("failed", Some(1))]
            .map(|(status, tries)| json!([status, attempt, tries]))
    });
    assert_eq!(Vec::from_iter(positions().map(|at| outline(detail(at).json()))), Vec::from_iter(expected));
    assert_eq!(detail(positions().nth(3).unwrap()).json(), failed);

    let as_sent = format!("{route}?as_of={}", failed["targets"][0]["routed"]);
    let then = gateway.api_as(&gateway.token_for("acme", "viewer"), "GET", &as_sent, Value::Null).expect(200).json();
    assert_eq!(
        (&then["match"], &then["changed"]["by"]),
        (&json!({"event": ["push"]}), &json!(format!("token:{admin}")))
    );
    gateway.api_as(&gateway.token_for("rival", "owner"), "GET", &as_sent, Value::Null).expect(404);
    gateway.api_as(&admins_token, "GET", &as_sent, Value::Null).expect(401);
    for (as_of, status) in [("2001-01-01", 404), ("2999-01-01", 200), ("soon", 422)] {
        gateway.api("GET", &format!("/v1/tenants/acme?as_of={as_of}"), Value::Null).expect(status);
    }
}
