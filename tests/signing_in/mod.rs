//! Setup, sign-in, GitHub Apps and OAuth connections. Those that need Node need `npm install` in `providers/` first.

mod answers;
mod apps;
mod bindings;
mod browser;
mod claims;
mod connections;
mod flows;
pub mod history;
mod journey;
mod missed;
mod restores;
mod sessions;
mod world;

use browser::Browser;
use serde_json::{Value, json};
use world::{World, without_github};

use crate::forwarding::setup::{APP, NO_BODY, aimed_at, assert_has, column, ids, merged};
use crate::support::*;

const CONNECTION: &str = "/v1/tenants/default/targets/app/connection";

impl Gateway {
    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.admin)
    }

    /// The one that the first start printed.
    fn setup_link(&self) -> String {
        let log = self.log();
        let token = log.split("/auth/setup?token=").nth(1).unwrap().split(' ').next().unwrap();
        self.url(&format!("/auth/setup?token={token}"))
    }

    /// Returns the member's path.
    #[track_caller]
    fn admit(&self, provider: &str, subject: &str, role: &str, tenant: Option<&str>) -> String {
        let member = json!({"provider": provider, "subject": subject, "role": role, "tenant": tenant});
        format!("/v1/members/{}", self.api("POST", "/v1/members", member).expect(201).json()["id"].as_str().unwrap())
    }

    /// Each as its id, tenant and cause.
    fn bindings(&self) -> Value {
        self.items("/v1/installations").iter().map(|own| json!([own["id"], own["tenant"], own["cause"]])).collect()
    }

    fn wait_for_checks(&self) {
        let is_idle = |actor: &Value| actor["name"] == "installations" && actor["queued"] == 0;
        wait_for("installations to be checked", || self.items("/v1/actors").iter().any(is_idle));
    }

    /// The tenant of the delivery that the stand-in has sent.
    #[track_caller]
    fn tenant_of(&self, sent: &Value) -> Value {
        self.delivery(sent["id"].as_str().unwrap_or_else(|| panic!("{sent}")))["tenant"].take()
    }
}

/// Runs `work` on as many threads, which begin together.
fn at_once<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let (start, work) = (&std::sync::Barrier::new(count), &work);
    std::thread::scope(|scope| {
        let run = |index| {
            scope.spawn(move || {
                start.wait();
                work(index)
            })
        };
        (0..count).map(run).collect::<Vec<_>>().into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// A second node, on the first's log and keys, and with its file.
fn second_node(first: &Gateway) -> Gateway {
    let log = [("HOOKLEDGER_STORE".into(), first.env["HOOKLEDGER_STORE"].clone())].into();
    let node = Gateway::on(&log, &std::fs::read_to_string(first.path("hookledger.toml")).unwrap());
    let node = node.with_env("HOOKLEDGER_KEYS", first.path("hookledger-keys").to_str().unwrap());
    let node = node.with_env("CLIENT_SECRET", world::CLIENT_SECRET).started();
    wait_for("the nodes to meet", || [first, &node].iter().all(|node| node.items("/v1/nodes").len() == 2));
    node
}
