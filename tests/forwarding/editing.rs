//! Reading an object, changing it and putting it back.

use serde_json::json;

use super::setup::{APP, NO_BODY, assert_has, merged};
use crate::support::{Gateway, SECRET};

#[test]
fn a_source_that_is_put_back_with_its_first_secret_starts() {
    let gateway = Gateway::running("");
    let bare = gateway.put("/v1/sources/own", json!({"provider": "github"}));
    assert_has(&bare, json!({"enabled": true, "state": "no_secret"}));
    gateway.post_signed("own", SECRET, None, "{}").expect(404);
    assert_eq!(gateway.put("/v1/sources/own", merged(bare, json!({"secret": SECRET})))["state"], "active");
    gateway.deliver("own", "push", "{}");
}

#[test]
fn what_was_read_before_anothers_change_does_not_undo_it() {
    let gateway = Gateway::sending_to(json!({"kind": "pull"}));
    gateway.add_tenant("acme", json!({}));
    for (path, change) in [
        ("/v1/tenants/default/routes/app", json!({"stop": true})),
        (APP, json!({"enabled": false})),
        ("/v1/sources/acme", json!({"enabled": false})),
        ("/v1/tenants/acme", json!({"installations": [7]})),
    ] {
        let read = gateway.get(path);
        let changed = gateway.put(path, merged(read.clone(), change));
        assert_eq!(gateway.api("PUT", path, read.clone()).expect(409).json()["code"], "changed_meanwhile", "{path}");
        assert_eq!(gateway.get(path)["version"], changed["version"]);
        let overwritten = gateway.put(path, merged(read, json!({"version": null})));
        assert_ne!(overwritten["version"], changed["version"]);
        gateway.api("PUT", &format!("{path}-{}", changed["version"]), overwritten.clone()).expect(201);
        gateway.api("DELETE", path, NO_BODY).expect(204);
        assert!(gateway.api("PUT", path, overwritten).expect(409).text().contains("has been deleted since"));
    }
}
