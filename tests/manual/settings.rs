//! The samples that are not commands, each given to the program that would read it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use super::pages::{PAGES, ROOT, blocks};
use super::{assert_none, run};
use crate::support::Gateway;

/// `sh` and `nginx` are run in `samples.rs`, and `text` is for output.
const LANGUAGES: [&str; 8] = ["toml", "cel", "jinja", "json", "yaml", "sh", "nginx", "text"];
/// The README's neighbours draw diagrams in bare blocks.
const DIAGRAMS: &str = "ARCHITECTURE.md";
const RSA_KEY_ENDING: &str = ".pem\"";

/// What a reader would put in the variable or file of this name.
fn value_for(name: &str) -> String {
    match name {
        "REDIS_URL" => "redis://127.0.0.1:6379".into(),
        "DISCORD_WEBHOOK_URL" => "https://chat.example.com/api/webhooks/1/made-up".into(),
        "TELEGRAM_BOT_TOKEN" => "123456:made-up".into(),
        _ if name.ends_with(".pem") => {
            String::from_utf8(Command::new("openssl").args(["genrsa", "2048"]).output().unwrap().stdout).unwrap()
        }
        _ => "whsec_YSBzZWNyZXQgdGhhdCBpcyBtYWRlIHVwIGhlcmUuLi4=".into(),
    }
}

/// What `check`, which contacts nothing, finds wrong with a file. A warning counts.
fn fault(page: &str, file: &str) -> Option<String> {
    let mut place = Gateway::embedded(file);
    let named = |opening| file.split(opening).skip(1).map(|rest| rest.split('"').next().unwrap());
    place.env.extend(named("env = \"").map(|name| (name.into(), value_for(name))));
    for name in named("file = \"") {
        fs::create_dir_all(place.path(name).parent().unwrap()).unwrap();
        fs::write(place.path(name), value_for(name)).unwrap();
    }
    let output = run(&place, &["check"]);
    let is_clean = output.status.success() && output.stderr.is_empty();
    (!is_clean).then(|| format!("{page}: {}", String::from_utf8_lossy(&output.stderr)))
}

fn check_files(with_rsa_keys: bool) {
    let files = blocks("toml").into_iter().filter(|(_, file)| file.contains(RSA_KEY_ENDING) == with_rsa_keys);
    assert_none("refused files", files.filter_map(|(page, file)| fault(page, file)));
}

fn route_with(field: &str, text: &str) -> String {
    format!("[targets.a]\nkind = \"pull\"\n[routes.a]\ntargets = [\"a\"]\n{field} = {}", json!(text))
}

#[test]
fn no_block_is_in_a_language_that_nothing_checks() {
    let pages = PAGES.iter().filter(|page| page.name != DIAGRAMS);
    let all = pages.flat_map(|page| page.blocks.iter().map(|block| (&page.name, &*block.language)));
    assert_none("unchecked blocks", all.filter(|(_, language)| !LANGUAGES.contains(language)));
}

#[test]
fn every_file_passes_check() {
    assert!(fault("", "[sources.a]\nprovider = \"absent\"").is_some());
    check_files(false);
}

#[test]
#[ignore = "needs openssl"]
fn every_file_with_an_rsa_key_passes_check() {
    check_files(true);
}

#[test]
fn every_condition_and_template_passes_check() {
    let conditions = blocks("cel").into_iter().flat_map(|(page, text)| text.lines().map(move |line| (page, line)));
    let conditions = conditions.map(|(page, line)| (page, route_with("when", line)));
    let templates = blocks("jinja").into_iter().map(|(page, text)| (page, route_with("template", text)));
    assert_none("refused rules", conditions.chain(templates).filter_map(|(page, file)| fault(page, &file)));
}

#[test]
fn all_json_parses() {
    assert_none(
        "bad JSON",
        blocks("json").into_iter().filter(|(_, text)| serde_json::from_str::<Value>(text).is_err()),
    );
}

#[test]
#[ignore = "needs promtool"]
fn all_yaml_is_a_prometheus_configuration() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(format!("{ROOT}/deploy/alerts.yml"), folder.path().join("alerts.yml")).unwrap();
    fs::write(folder.path().join("hookledger.token"), "made-up").unwrap();
    for (page, text) in blocks("yaml") {
        fs::write(folder.path().join("prometheus.yml"), text).unwrap();
        let mut promtool = Command::new("promtool");
        let output = promtool.args(["check", "config", "prometheus.yml"]).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{page}: {output:?}");
    }
}
