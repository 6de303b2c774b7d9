use std::fs;

use super::process::{Process, run};
use crate::support::Gateway;

fn starter() -> (Gateway, String) {
    let gateway = Gateway::new("").with_env("STRIPE_SECRET", "whsec_a").with_env("APP_SECRET", "b");
    fs::remove_file(gateway.path("hookledger.toml")).unwrap();
    run(&gateway, &["check"], 1).says("hookledger init");
    run(&gateway, &["init"], 0).prints("hookledger serve");
    let text = fs::read_to_string(gateway.path("hookledger.toml")).unwrap();
    (gateway, text)
}

#[test]
fn the_starter_file_starts_as_written_and_is_never_overwritten() {
    let (mut gateway, _) = starter();
    gateway.env.retain(|name, _| name.starts_with("HOOKLEDGER_"));
    assert_eq!(run(&gateway, &["check"], 0).err(), "");
    gateway.start();
    gateway.write_config("# mine");
    run(&gateway, &["init"], 1).says("is there already");
    assert_eq!(fs::read_to_string(gateway.path("hookledger.toml")).unwrap(), "# mine");
    run(&gateway, &["init", "--config", "other.toml"], 0).prints("serve --config other.toml");
}

#[test]
fn the_starter_files_examples_are_valid_alone_and_together() {
    let (mut gateway, text) = starter();
    let uncommented =
        |text: &str| text.lines().map(|line| line.strip_prefix("# ").unwrap_or(line)).collect::<Vec<_>>().join("\n");
    for example in text.split("\n\n").chain([text.as_str()]) {
        gateway.write_config(&uncommented(example));
        assert_eq!(run(&gateway, &["check"], 0).err(), "");
    }
    run(&gateway, &["check"], 0).prints("2 sources, 0 tenants, 2 targets, 2 routes");
    gateway.start();
}

#[test]
fn check_and_serve_name_the_line_and_cause_of_a_bad_file() {
    let gateway = Gateway::new("[sources.billing]\nprovider = \"stripe\"\nsecret = { env = \"UNSET\" }\n");
    for command in ["check", "serve"] {
        run(&gateway, &[command], 1).says("hookledger.toml:3").says("UNSET is not set");
    }
    assert!(!gateway.path("hookledger-data").exists());
}

#[test]
fn serve_says_where_things_are_and_which_address_is_taken() {
    let gateway = Gateway::running("");
    for wanted in [&format!("http://{}/webhook/github", gateway.ingress), "back up", "hookledger-keys"] {
        assert!(gateway.log().contains(wanted), "{wanted}");
    }
    let taken = gateway.ingress.to_string();
    run(&Gateway::new(""), &["serve", "--ingress", &taken], 1).says(&format!("cannot listen on {taken} (--ingress)"));
}

#[test]
fn rebuild_gives_the_same_answers_and_leaves_a_running_ledger_alone() {
    let mut gateway = Gateway::embedded("");
    run(&gateway, &["rebuild"], 1).says("there is no ledger");
    gateway.start();
    let id = gateway.deliver("github", "push", "{}");
    let (delivery, stats) = (gateway.settled(&id), gateway.get("/v1/stats"));
    let marker = gateway.path("hookledger-data/projections/marker");
    fs::write(&marker, "").unwrap();
    run(&gateway, &["rebuild"], 1);
    assert!(marker.exists());
    gateway.stop();
    run(&gateway, &["rebuild"], 0).prints(&format!("Folded {} events", stats["head"]));
    assert!(!marker.exists());
    gateway.start();
    assert_eq!((gateway.settled(&id), gateway.get("/v1/stats")), (delivery, stats));
}

#[test]
fn every_provider_says_what_it_was_checked_against() {
    let gateway = Gateway::new("");
    let listed = run(&gateway, &["providers", "--json"], 0).json();
    assert_eq!(listed.as_array().unwrap().len(), hookledger_providers::all().len());
    let gitea = listed.as_array().unwrap().iter().find(|provider| provider["name"] == "gitea").unwrap();
    assert_eq!([&gitea["trust_mode"], &gitea["evidence"]], ["signed", "docs"]);
    run(&gateway, &["providers"], 0).prints("TRUST MODE").says("None has been checked against a live provider");
}

#[test]
fn bad_usage_exits_with_2() {
    let (gateway, id) = (Gateway::new(""), "01900000-0000-7000-8000-000000000000");
    let cases: [&[&str]; 16] = [
        &[],
        &["serve", "--admin", "8081"],
        &["deliveries", "--limit", "0"],
        &["deliveries", "--status", "lost"],
        &["deliveries", "--since", "2027"],
        &["deliveries", "--source", ""],
        &["show", "../stats"],
        &["replay"],
        &["replay", "--dry-run", "--target", "app"],
        &["replay", id, "--status", "failed"],
        &["replay", "--all", "--status", "failed"],
        &["listen", "ftp://localhost"],
        &["listen", "3000", "--tenant", "a/b"],
        &["listen", "3000", "--timeout", "1801s"],
        &["send", "--provider", "nobody"],
        &["send", "--provider", "custom", "--secret", "a", "--event", "push"],
    ];
    for arguments in cases {
        assert_eq!(Process::start(&mut gateway.command(arguments)).ends_with(2).out(), "");
    }
}
