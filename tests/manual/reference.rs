//! Each list comes from the program, so that something new cannot be left out of the manual.

use std::collections::BTreeSet;

use hookledger_schemas::event::Data;
use serde_json::Value;

use super::pages::{PAGES, Page, ROOT, is_in_name, page};
use super::{assert_none, run};
use crate::support::Gateway;

/// What `…` stands for in the API's page.
const TARGET_PATH: &str = "/v1/tenants/{tenant}/targets/{id}";

/// Each table of the configuration file, and the pages that explain its keys.
const TABLES: [(&str, &[&str]); 14] = [
    ("", &["configuration.md"]),
    ("sources.a.", &["sources.md", "providers.md", "queues.md", "github-apps.md"]),
    ("sources.a.app.", &["github-apps.md"]),
    ("targets.a.", &["targets.md", "chat.md"]),
    ("targets.a.auth.", &["targets.md"]),
    ("targets.a.auth.oauth.", &["targets.md"]),
    ("routes.a.", &["routes.md"]),
    ("routes.a.targets = 'a'\nroutes.a.match.", &["routes.md"]),
    ("tenants.a.", &["access.md"]),
    ("tenants.a.quotas.", &["access.md"]),
    ("retention.", &["erasure.md"]),
    ("checkpoints.", &["audit.md"]),
    ("github.", &["github-apps.md"]),
    ("oidc.a.", &["access.md"]),
];

#[track_caller]
fn assert_named<'a>(pages: &[&str], names: impl IntoIterator<Item = &'a str>) {
    let names: Vec<_> = names.into_iter().collect();
    assert!(!names.is_empty(), "nothing was found to look for in {pages:?}");
    let absent = names.iter().filter(|name| !pages.iter().any(|own| page(own).names(name)));
    assert_none(&format!("not in {pages:?}"), absent);
}

/// Each command that has none under it, with its help.
fn commands(place: &Gateway, words: &[&str]) -> Vec<(String, String)> {
    let help = String::from_utf8(run(place, &[words, &["-h"]].concat()).stdout).unwrap();
    let Some((_, listed)) = help.split_once("Commands:\n") else { return vec![(words.join(" "), help)] };
    let names = listed.lines().map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
    names.flat_map(|name| commands(place, &[words, &[name]].concat())).collect()
}

/// Without its query and its placeholders' names.
fn route(method: &str, path: &str) -> String {
    let segments = path.split('?').next().unwrap().split('/');
    let segments: Vec<_> = segments.map(|segment| if segment.starts_with('{') { "{}" } else { segment }).collect();
    format!("{} {}", method.to_uppercase(), segments.join("/"))
}

/// From spans such as `GET, POST /v1/holds`.
fn routes_in(page: &Page) -> BTreeSet<String> {
    let mut routes = BTreeSet::new();
    for (methods, path) in page.spans.iter().filter_map(|span| span.rsplit_once(' ')) {
        let methods = methods.split(", ").filter(|method| ["GET", "PUT", "POST", "DELETE"].contains(method));
        routes.extend(methods.map(|method| route(method, &path.replace('…', TARGET_PATH))));
    }
    routes
}

#[test]
fn every_command_and_option_is_listed() {
    for (command, help) in commands(&Gateway::embedded(""), &[]) {
        let is_listed = |span: &String| format!("{span} ").starts_with(&format!("{command} "));
        assert!(page("cli.md").spans.iter().any(is_listed), "{command} is not in cli.md");
        let options = help.split(|character| !is_in_name(character)).filter(|word| word.starts_with("--"));
        let options: Vec<_> = options.filter(|option| *option != "--help").collect();
        if !options.is_empty() {
            assert_named(&[if command == "serve" { "configuration.md" } else { "cli.md" }], options);
        }
    }
}

#[test]
fn every_route_is_listed_and_no_page_names_another() {
    let document = Gateway::embedded("").started().get("/openapi.json");
    let paths = document["paths"].as_object().unwrap().iter();
    let real: BTreeSet<_> =
        paths.flat_map(|(path, item)| item.as_object().unwrap().keys().map(|method| route(method, path))).collect();
    assert_none("not in api.md", real.difference(&routes_in(page("api.md"))));
    // The catalog speaks of the providers' own APIs.
    for page in PAGES.iter().filter(|page| page.name != "catalog.md") {
        let invented = routes_in(page).into_iter().filter(|route| route.contains("/v1/") && !real.contains(route));
        assert_none(&format!("in {} and not in the API", page.name), invented);
    }
}

#[test]
fn every_event_type_is_listed() {
    assert_named(&["events.md"], Data::TYPES.iter().copied());
}

#[test]
fn every_setting_is_listed() {
    for (table, pages) in TABLES {
        // The refusal of an unknown key lists the known ones.
        let refusal = run(&Gateway::embedded(&format!("{table}unheard_of = \"a\"")), &["check"]).stderr;
        let refusal = String::from_utf8(refusal).unwrap();
        let known = ["expected one of ", "expected ", "the keys are "].iter().find_map(|lead| refusal.split_once(lead));
        let (_, known) = known.unwrap_or_else(|| panic!("{table}: {refusal}"));
        assert_named(
            pages,
            known.split_whitespace().map(|key| key.trim_matches(['`', ','])).filter(|key| *key != "or"),
        );
    }
}

#[test]
fn every_metric_and_alert_is_listed() {
    let gateway = Gateway::embedded("").started();
    // A labelled counter is not shown until it has counted something.
    gateway.deliver("github", "push", "{}");
    gateway.post("/webhook/github", &[], b"{}").expect(401);
    let metrics = gateway.api("GET", "/metrics", Value::Null).expect(200).text();
    let names = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE hookledger_")?.split(' ').next());
    assert_named(&["monitoring.md"], names);

    let rules = std::fs::read_to_string(format!("{ROOT}/deploy/alerts.yml")).unwrap();
    assert_named(&["monitoring.md"], rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: Hookledger")));
}

#[test]
fn the_readme_counts_the_providers() {
    let providers: Vec<Value> =
        serde_json::from_slice(&run(&Gateway::embedded(""), &["providers", "--json"]).stdout).unwrap();
    let count = providers.iter().filter(|provider| provider["evidence"] != "own").count();
    let readme = std::fs::read_to_string(&page("README.md").file).unwrap();
    assert!(readme.contains(&format!("[{count} providers]")), "there are {count}");
}
