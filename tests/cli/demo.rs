//! `hookledger demo`, on ports of the test's choosing.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use super::process::Process;
use crate::support::{Connection, Gateway, wait_for, wait_for_some};

/// It is asked to end even when a test fails, since killing it would leave its gateway running.
struct Demo(Option<Process>);

impl Demo {
    /// In the folder and the environment of `user`, with `tmp dir` there for temporary files.
    fn start(user: &Gateway, ingress_port: u16) -> Self {
        fs::create_dir_all(user.path("tmp dir")).unwrap();
        let mut command = user.command(&["demo", "--ingress-port", &ingress_port.to_string(), "--admin-port", "0"]);
        let demo = Self(Some(Process::start(command.env("TMPDIR", user.path("tmp dir")))));
        demo.0.as_ref().unwrap().prints("admin.token)");
        demo
    }

    /// The rest of the printed line that begins so.
    fn after(&self, beginning: &str) -> String {
        let printed = self.0.as_ref().unwrap().out();
        printed.lines().find_map(|line| line.trim().strip_prefix(beginning)).unwrap().trim().to_owned()
    }

    fn address(&self, label: &str) -> SocketAddr {
        self.after(label).split('/').nth(2).unwrap().parse().unwrap()
    }

    /// Runs `demo ARGUMENTS` through the printed alias, in a shell that is set up for the user's own gateway.
    #[track_caller]
    fn run(&self, user: &Gateway, arguments: &str) -> Value {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &format!("alias {}\ndemo {arguments} --json", self.after("alias "))]);
        Process::start(shell.current_dir(user.path("")).envs(&user.env)).ends_with(0).json()
    }

    fn end(&mut self, signal: Signal) -> Option<Process> {
        self.0.take().map(|process| {
            process.signal(signal);
            process.ends_with(0)
        })
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        if let Some(process) = &mut self.0 {
            process.terminate();
        }
    }
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).unwrap().next().is_none()
}

fn any(items: &Value, field: &str, value: &str) -> bool {
    items.as_array().unwrap().iter().any(|item| item[field] == value)
}

#[test]
fn it_shows_what_it_promises_beside_a_real_gateway_and_leaves_nothing() {
    let mut real = Gateway::running("");
    for (name, path) in [("CONFIG", "hookledger.toml"), ("DATA", "hookledger-data"), ("KEYS", "hookledger-keys")] {
        real.env.insert(format!("HOOKLEDGER_{name}"), real.path(path).display().to_string());
    }
    real.env.insert("HOOKLEDGER_SECRET".into(), "of the real gateway".into());
    real.env.insert("CUSTOM_WEBHOOK_SECRET".into(), String::new());
    let before = real.get("/v1/stats");
    let mut demo = Demo::start(&real, real.ingress.port());
    assert!(demo.address("webhooks").ip().is_loopback() && demo.address("webhooks") != real.ingress);

    let failed = wait_for_some("a failed delivery and a whole round", || {
        let stats = &demo.run(&real, "status")["stats"];
        let is_shown = |count: &Value, least| count.as_u64() >= Some(least);
        let has_all = is_shown(&stats["deliveries"]["failed"], 1) && is_shown(&stats["rejections"], 3);
        std::thread::sleep(std::time::Duration::from_millis(200));
        has_all.then(|| demo.run(&real, "deliveries --status failed")[0]["id"].as_str().unwrap().to_owned())
    });
    let (status, deliveries) = (demo.run(&real, "status"), demo.run(&real, "deliveries --all"));
    assert!(status["stats"]["duplicates"].as_u64() >= Some(2));
    let shop = status["actors"].as_array().unwrap().iter().find(|actor| actor["name"] == "tenant.shop").unwrap();
    assert!(shop["restarts"].as_u64() >= Some(1), "{shop}");
    for provider in ["github", "slack", "stripe", "shopify", "token", "open"] {
        assert!(any(&deliveries, "provider", provider), "{provider}");
    }
    for reason in ["wrong_signature", "wrong_token", "unknown_source"] {
        assert!(any(&demo.run(&real, "rejections"), "reason", reason), "{reason}");
    }
    assert!(any(&deliveries, "status", "unknown"));

    demo.run(&real, &format!("replay {failed}"));
    wait_for("the replay to get through", || demo.run(&real, &format!("show {failed}"))["status"] == "processed");
    assert_eq!(demo.run(&real, "send github --event release")["status"], 202);

    demo.end(Signal::INT).unwrap().says("its folder is gone");
    assert!(is_empty(&real.path("tmp dir")));
    let after = real.get("/v1/stats");
    assert_eq!([&after["deliveries"], &after["rejections"]], [&before["deliveries"], &before["rejections"]]);
}

#[test]
fn its_link_signs_in_and_leads_to_the_console() {
    let user = Gateway::embedded("not a configuration");
    let demo = Demo::start(&user, 0);
    let admin = demo.address("API");
    let query = demo.after(&format!("http://{admin}/auth/setup?"));
    let request = |method, path: &str, headers: &[(&str, String)], body: &str| {
        Connection::open(admin).unwrap().request(method, path, headers, body.as_bytes()).unwrap()
    };
    let page = request("GET", &format!("/auth/setup?{query}"), &[], "").expect(200).text();
    assert!(page.contains(r#"name="next" value="/console/?range=1h""#), "{page}");
    let signed_in = request("POST", "/auth/setup", &[], &query).expect(303);
    assert_eq!(signed_in.header("location"), Some("/console/?range=1h"));
    let cookie = signed_in.header("set-cookie").unwrap().split(';').next().unwrap().to_owned();
    assert_eq!(request("GET", "/v1/session", &[("Cookie", cookie)], "").expect(200).json()["role"], "operator");
}

#[test]
fn its_gateway_and_its_folder_go_however_it_is_asked_to_end() {
    let (user, taken) = (Gateway::embedded(""), TcpListener::bind("127.0.0.1:0").unwrap());
    for signal in [Signal::TERM, Signal::HUP] {
        let mut demo = Demo::start(&user, taken.local_addr().unwrap().port());
        let mut connection = Connection::open(demo.address("webhooks")).unwrap();
        connection.request("GET", "/healthz", &[], b"").unwrap().expect(200);
        demo.end(signal);
        assert!(connection.request("GET", "/healthz", &[], b"").is_err());
        assert!(is_empty(&user.path("tmp dir")));
    }
}
