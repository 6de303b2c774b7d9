//! A gateway, the stand-in for GitHub and a real OpenID provider, all on loopback.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use tokio::net::TcpSocket;

use super::browser::Page;
use super::*;
use crate::forwarding::setup::reserved_port;

pub const SCRIPTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/signing_in/providers");
/// With characters that `Basic` must have encoded.
pub const CLIENT_SECRET: &str = "the client's secret: 100% + 9d41c7";

pub struct Provider {
    process: Child,
    pub url: String,
}

impl Provider {
    fn start(script: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new("node");
        command.arg(format!("{SCRIPTS}/{script}")).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().expect("Node is installed");
        let mut lines = BufReader::new(process.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
        let port: u16 = lines.find_map(|line| line.parse().ok()).expect("the script starts");
        Self { process, url: format!("http://localhost:{port}") }
    }

    #[track_caller]
    pub fn ask(&self, command: &str, body: Value) -> Value {
        let url = format!("{}/test/{command}", self.url);
        Browser::default().exchange("POST", &url, &[], &body.to_string()).0.reply.json()
    }

    pub fn report(&self, name: &str) -> Value {
        self.ask("report", NO_BODY)[name].take()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        let is_running = self.process.try_wait().unwrap().is_none();
        let faults = if is_running { self.report("faults") } else { "it ended".into() };
        drop((self.process.kill(), self.process.wait()));
        if std::thread::panicking() {
            return eprintln!("the provider's faults: {faults}");
        }
        assert_eq!(faults, json!([]));
    }
}

fn github_at(url: &str) -> String {
    format!("github.url = '{url}'\ngithub.api_url = '{url}/api/v3'\ngithub.redelivery_pause = '1ms'\n")
}

/// The file of a test that has no call for GitHub, which is then a server of ours that knows nothing.
pub fn without_github(config: &str) -> String {
    github_at(&format!("http://{}", Handler::start(|_| Reaction::Status(404)).address)) + config
}

pub struct World {
    /// Its addresses are the same at each start.
    pub gateway: Gateway,
    pub github: Provider,
    pub openid: Provider,
    config: String,
    _ports: [TcpSocket; 2],
}

impl World {
    pub fn running(config: &str) -> Self {
        let mut world = Self::around(Gateway::new(""), config);
        world.gateway.start();
        world
    }

    /// Not started.
    pub fn around(mut gateway: Gateway, config: &str) -> Self {
        let [(first, ingress), (second, admin)] = [(); 2].map(|()| reserved_port());
        [gateway.ingress, gateway.admin] = [ingress, admin].map(|port| ([127, 0, 0, 1], port).into());
        let (ingress, admin) = (gateway.ingress.to_string(), gateway.admin.to_string());
        let gateway = gateway.with_env("HOOKLEDGER_INGRESS", &ingress).with_env("HOOKLEDGER_ADMIN", &admin);
        let gateway = gateway.with_env("CLIENT_SECRET", CLIENT_SECRET);
        let github = Provider::start("github.js", &[]);
        let openid = Provider::start("openid.js", &[&gateway.url(""), CLIENT_SECRET]);
        let staff = "client_id = 'hookledger', client_secret.env = 'CLIENT_SECRET', title = 'Staff login'";
        let own = format!("{}oidc.staff = {{ issuer = '{}', {staff} }}\n", github_at(&github.url), openid.url);
        let world = Self { gateway, github, openid, config: own, _ports: [first, second] };
        world.gateway.write_config(&world.config(config));
        world
    }

    pub fn config(&self, more: &str) -> String {
        format!("{}{more}", self.config)
    }

    /// An App that exists on GitHub, as its credentials.
    pub fn make_app(&self) -> Value {
        let manifest = json!({
            "hook_attributes": {"url": format!("http://{}/webhook", self.gateway.ingress)},
            "callback_urls": [self.gateway.url("/auth/github/callback")],
            "default_permissions": {"members": "read"},
        });
        self.github.ask("makeApp", manifest)
    }

    pub fn source_of(made: &Value) -> Value {
        let app = json!({
            "id": made["id"], "private_key": made["pem"], "client_id": made["client_id"], "client_secret": made["client_secret"],
        });
        json!({"provider": "github", "shared": true, "secret": made["webhook_secret"], "app": app})
    }

    /// An App that the API has made the source `name`, as its id.
    #[track_caller]
    pub fn add_app(&self, name: &str, settings: Value) -> u64 {
        let made = self.make_app();
        self.gateway.put(&format!("/v1/sources/{name}"), merged(Self::source_of(&made), settings));
        made["id"].as_u64().unwrap()
    }

    /// GitHub sends no webhook of it until it is announced.
    pub fn install(&self, app: u64, account: &str) -> u64 {
        self.github.ask("install", json!({"app": app, "account": account})).as_u64().unwrap()
    }

    pub fn announce(&self, id: u64, action: &str) -> Value {
        let sent = self.github.ask("announce", json!({"id": id, "action": action}));
        assert_eq!(sent["status"], 202);
        sent
    }

    pub fn push(&self, app: u64, installation: u64) -> Value {
        self.github.ask("push", json!({"app": app, "installation": installation}))
    }

    /// `provider` is `github` or `oidc/staff`.
    #[track_caller]
    pub fn sign_in(&self, provider: &str, user: &str) -> Browser {
        let mut browser = Browser::of(user);
        browser.open(&self.gateway.url(&format!("/auth/{provider}/sign-in"))).says(303, "");
        browser
    }

    pub fn install_page(&self, browser: &mut Browser, id: u64) -> Page {
        browser.open(&self.gateway.url(&format!("/auth/github/install?installation_id={id}&setup_action=install")))
    }

    /// For no `tenant`, a new one.
    #[track_caller]
    pub fn claim(&self, browser: &mut Browser, id: u64, tenant: &str) -> Page {
        let page = self.install_page(browser, id);
        browser.submit(&page, "/auth/github/install/bind", &[("installation_id", &id.to_string()), ("tenant", tenant)])
    }

    /// Has GitHub make an App from the setup page's manifest, and returns the callback unvisited.
    #[track_caller]
    pub fn manifest_callback(&self, browser: &mut Browser) -> String {
        let (setup, ingress) =
            (browser.get(&self.gateway.url("/auth/setup")), format!("http://{}", self.gateway.ingress));
        let form = [("name", "hooks"), ("public_url", &ingress), ("placing", "tenant"), ("tenant", "Chosen")];
        let page = browser.submit(&setup, "/auth/github/manifest", &form);
        browser.post(&page.after("action"), &[], &[("manifest", &page.field("manifest"))]).after("href")
    }

    /// The target `app`, which gets its tokens from the OpenID provider.
    pub fn oauth_target(&self, handler: &Handler, is_account: bool) -> Value {
        let url = &self.openid.url;
        let client = json!({
            "token_url": format!("{url}/token"), "revoke_url": format!("{url}/token/revocation"),
            "client_id": "hookledger", "client_secret": CLIENT_SECRET, "scopes": "hooks:write",
        });
        let account = json!({
            "authorize_url": format!("{url}/auth"), "scopes": "openid offline_access hooks:write", "parameters": {"prompt": "consent"},
        });
        aimed_at(handler, json!({"auth": {"oauth": if is_account { merged(client, account) } else { client }}}))
    }

    /// Connects the user's account to the target `app`, as an operator.
    #[track_caller]
    pub fn connect_account(&self, user: &str) -> Page {
        let mut browser = Browser::with_token(&self.gateway, ADMIN_TOKEN);
        browser.cookies.extend(Browser::of(user).cookies);
        let page = browser.get(&self.gateway.url("/auth/connect/default/app"));
        let begun = browser.submit(&page, "", &[]);
        browser.follow(begun)
    }

    /// No secret that either provider has given out, and none of `more`.
    #[track_caller]
    pub fn assert_private(&self, more: &[&str]) {
        let given = [&self.github, &self.openid].map(|provider| provider.report("secrets"));
        let secrets = given.iter().flat_map(|list| list.as_array().unwrap()).map(|secret| secret.as_str().unwrap());
        secrets.chain(more.iter().copied()).for_each(|text| self.gateway.assert_nowhere(text));
    }
}
