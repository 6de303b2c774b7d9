//! `backup`, `restore` and `repair`, and the space that erasure gives back.

mod backups;
mod repairs;
mod restores;
mod space;

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::cli::process::run;
use crate::support::{Gateway, Handler, Reply, SECRET, github_headers};

const DATA: &str = "hookledger-data";
const LOG: &str = "hookledger-data/log";

/// Every file under a folder with its bytes, in order.
fn contents(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let read =
        |path: PathBuf| if path.is_dir() { contents(&path) } else { vec![(path.clone(), fs::read(path).unwrap())] };
    paths.into_iter().flat_map(read).collect()
}

/// A body that does not compress.
fn noise(bytes: usize) -> String {
    json!({"noise": (0..bytes / 36).map(|_| crate::support::fresh_id()).collect::<String>()}).to_string()
}

fn forwarding_to(handler: &Handler) -> String {
    let url = handler.url();
    format!(
        "[targets.app]\nurl = \"{url}\"\nallow_private = true\nsecret = {{ env = \"SECRET\" }}\n[routes.all]\ntargets = [\"app\"]\n"
    )
}

fn verified(gateway: &Gateway, data: &str) -> Value {
    run(gateway, &["verify", "--data", data, "--json"], 0).json()
}

fn post_as(gateway: &Gateway, source: &str, secret: &str, id: &str) -> Reply {
    gateway.post(&format!("/webhook/{source}"), &github_headers(secret, "push", id, b"{}"), b"{}")
}

fn status_of(gateway: &Gateway, method: &str, path: &str) -> u16 {
    gateway.api(method, path, Value::Null).status
}

fn erase(gateway: &Gateway, id: &str) {
    gateway.api("DELETE", &format!("/v1/deliveries/{id}/payload"), json!({"reason": "asked for"})).expect(204);
}

/// Things made through the API, most of which are then revoked.
struct Grants {
    revoked_token: [String; 2],
    kept_token: String,
    erased: String,
    kept: String,
}

impl Grants {
    fn make(gateway: &Gateway) -> Self {
        for tenant in ["acme", "gone"] {
            gateway.put(&format!("/v1/tenants/{tenant}"), json!({}));
        }
        for source in ["acme.kept", "acme.replaced", "acme.disabled", "acme.deleted", "gone.own"] {
            gateway.put(&format!("/v1/sources/{source}"), json!({"provider": "github", "secret": SECRET}));
        }
        let target = json!({"url": "http://127.0.0.1:9/old", "allow_private": true, "secret": SECRET});
        gateway.put("/v1/tenants/acme/targets/moved", target);
        let [revoked_token, [_, kept_token]] =
            [(); 2].map(|()| crate::cli::process::issue_token(gateway, "viewer", "acme"));
        let [erased, kept] = [(); 2].map(|()| gateway.deliver("acme.kept", "push", r#"{"n":1}"#));
        gateway.settle();
        Self { revoked_token, kept_token, erased, kept }
    }

    fn revoke(&self, gateway: &Gateway) {
        erase(gateway, &self.erased);
        gateway.put("/v1/sources/acme.replaced", json!({"provider": "github", "secret": "another-secret-0f61c2"}));
        gateway.put("/v1/sources/acme.disabled", json!({"provider": "github", "enabled": false}));
        gateway.put("/v1/tenants/acme/targets/moved", json!({"url": "http://127.0.0.1:9/new", "allow_private": true}));
        for path in [&format!("tokens/{}", self.revoked_token[0]), "sources/acme.deleted", "tenants/gone"] {
            assert_eq!(status_of(gateway, "DELETE", &format!("/v1/{path}")), 204);
        }
    }

    fn assert_revoked(&self, gateway: &Gateway) {
        assert_eq!(status_of(gateway, "GET", &format!("/v1/deliveries/{}/payload", self.erased)), 410);
        assert_eq!(gateway.get(&format!("/v1/deliveries/{}", self.erased))["payload_state"], "erased");
        gateway.api_as(&self.revoked_token[1], "GET", "/v1/stats", Value::Null).expect(401);
        for source in ["acme.replaced", "acme.disabled", "acme.deleted", "gone.own"] {
            assert_eq!(post_as(gateway, source, SECRET, "again").status, 404, "{source}");
        }
        assert_eq!(gateway.get("/v1/tenants/acme/targets/moved")["enabled"], false);
        assert_eq!(gateway.payload(&self.kept), br#"{"n":1}"#);
        gateway.deliver("acme.kept", "push", "{}");
    }

    fn kept_token_works(&self, gateway: &Gateway) -> bool {
        gateway.api_as(&self.kept_token, "GET", "/v1/stats", Value::Null).status == 200
    }
}
