//! The `sh` blocks. Each page runs in namespaces of its own, where the default ports are free, nothing but loopback can
//! be reached, and no process outlives it.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use hookledger_throwaway_postgres::Server;

use super::pages::{PAGES, Page, ROOT, blocks, page};
use super::{assert_none, run};
use crate::support::{Gateway, Handler};

/// A page, some text of the blocks that are meant, and why they cannot run here.
const NOT_RUN: &[(&str, &str, &str)] = &[
    ("README.md", "cargo install", "it builds a release"),
    ("README.md", "cargo test", "it runs this test"),
    ("deploying.md", "cargo install", "it builds a release"),
    ("deploying.md", "sha256sum", "it needs a release archive, and installs on the machine"),
    ("deploying.md", "docker ", "it needs a Docker daemon and the registries"),
    ("deploying.md", "systemctl", "it changes the machine, and needs systemd as its init"),
    ("kurrentdb.md", "kurrentdb://", "it needs a KurrentDB cluster and a bucket at Amazon"),
    ("laptop.md", "cloudflared", "it opens a tunnel to the internet"),
    ("performance.md", "bench/run", "it takes most of an hour; .ci/run has a short run"),
    ("simulation.md", "cargo test", "it runs tests, for half an hour"),
    ("testing.md", "cargo test", "it runs this test"),
    ("testing.md", "bench/soak", "it takes twenty minutes"),
];

/// On these the reader begins in an empty folder, and saves the page's `toml` blocks. The others have a gateway.
const FROM_NOTHING: [&str; 5] = ["README.md", "laptop.md", "nodes.md", "operating.md", "postgresql.md"];

/// A page, some text of a block, and what the page takes the reader to have done before it. See `stage.sh`.
const BEFORE: &[(&str, &str, &str)] = &[
    ("laptop.md", "api /v1/tokens", "start_proxy"),
    ("nodes.md", "the first start", "createuser hookledger; createdb --owner hookledger hookledger"),
    ("nodes.md", "hookledger migrate", "begin_again_embedded"),
    ("operating.md", "hookledger send https", "start_behind_proxy"),
    ("operating.md", "hookledger backup", "check_proxy"),
    ("recovery.md", "hookledger restore", "back_up_and_lose_the_data"),
];

/// Set for the copy of this test that runs inside the namespaces.
const PAGE_VARIABLE: &str = "HOOKLEDGER_TEST_PAGE";
const HANDLER: &str = "127.0.0.1:3000";
const ISOLATION: &str = "timeout --foreground --signal KILL 600 unshare --net --mount-proc --pid --fork --kill-child";
/// The first process in there. With no terminal, a prompt for a password reads standard input.
const FURNISH: &str = r#"set -e
ip link set lo up
mount -t tmpfs tmpfs /var/log
mkdir /var/log/nginx
echo 127.0.0.1 localhost hooks.example.com ledger.example.com > /var/log/hosts
mount --bind /var/log/hosts /etc/hosts
setsid --wait "$@" || exit"#;

fn entries_for<'a>(table: &'a [(&str, &str, &str)], page: &'a str, block: &'a str) -> impl Iterator<Item = &'a str> {
    table.iter().filter(move |(name, text, _)| *name == page && block.contains(text)).map(|(.., value)| *value)
}

fn can_run(page: &str, block: &str) -> bool {
    entries_for(NOT_RUN, page, block).next().is_none()
}

/// The arguments of each `hookledger` command in some shell text.
fn commands(text: &str) -> Vec<Vec<String>> {
    let is_command = |pair: &[String]| pair[0] == "hookledger" && pair[1].bytes().all(|byte| byte.is_ascii_lowercase());
    let arguments = |piece: &str| {
        let words = shlex::split(piece)?;
        let start = words.windows(2).rposition(is_command)?;
        Some(words[start + 1..].to_vec())
    };
    let text = text.replace("\\\n", "");
    let lines = text.lines().map(|line| line.split(" # ").next().unwrap());
    lines.flat_map(|line| line.split(['|', '&', '<', '>', '(', ')'])).filter_map(arguments).collect()
}

fn script(page: &Page) -> String {
    let is_from_nothing = FROM_NOTHING.contains(&&*page.name);
    let mut lines = vec![r#"source "$STAGE/stage.sh""#.to_owned()];
    lines.extend(self::page("api.md").written_in("sh").find(|block| block.starts_with("api()")).map(Into::into));
    lines.extend((!is_from_nothing).then(|| "start_with_deliveries".into()));
    for block in &page.blocks {
        match &*block.language {
            "toml" if is_from_nothing => lines.push(format!("cat > hookledger.toml <<'TOML'\n{}TOML", block.text)),
            "sh" if can_run(&page.name, &block.text) => {
                lines.extend(entries_for(BEFORE, &page.name, &block.text).chain([&*block.text]).map(Into::into));
            }
            _ => {}
        }
    }
    lines.join("\n")
}

fn postgres_on_its_own_port() -> Server {
    let server = Server::running();
    server.configure("port = 5432");
    server.crash();
    server.start();
    server
}

fn follow(page: &Page) {
    let (script, home, handler) = (script(page), tempfile::tempdir().unwrap(), Handler::accepting_at(HANDLER));
    let _postgres = script.contains("postgres://").then(postgres_on_its_own_port);
    let nginx: String = blocks("nginx").into_iter().map(|(_, text)| text).collect();
    fs::write(home.path().join("site.conf"), nginx).unwrap();

    let mut bash = Command::new("bash");
    bash.args(["-c", &script]).env_clear().env("PATH", env::var_os("PATH").unwrap()).env("HOME", home.path());
    bash.env("BINARY", env!("CARGO_BIN_EXE_hookledger")).env("STAGE", Path::new(ROOT).join("tests/manual"));
    assert!(bash.stdin(Stdio::null()).status().unwrap().success());
    if script.contains(":3000/hooks") {
        handler.wait_for(1);
    }
}

/// What the page printed, if it failed.
fn follow_in_isolation(page: &Page) -> Option<String> {
    let test = concat!(module_path!(), "::every_block_runs_as_written").split_once("::").unwrap().1;
    let (program, options) = ISOLATION.split_once(' ').unwrap();
    let mut command = Command::new(program);
    command.args(options.split(' ')).args(["bash", "-c", FURNISH, "bash"]).arg(env::current_exe().unwrap());
    let output = command.args(["--ignored", "--exact", test]).env(PAGE_VARIABLE, &page.name).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (!output.status.success() || !printed.contains("1 passed")).then_some(printed)
}

#[test]
#[ignore = "needs root, ip, curl, jq, openssl, nginx and PostgreSQL"]
fn every_block_runs_as_written() {
    if let Ok(name) = env::var(PAGE_VARIABLE) {
        return follow(page(&name));
    }
    let pages = PAGES.iter().filter(|page| page.written_in("sh").any(|block| can_run(&page.name, block)));
    let failed = pages.filter(|page| {
        follow_in_isolation(page).inspect(|printed| eprintln!("==== {}\n{printed}", page.name)).is_some()
    });
    assert_none("pages that fail", failed.map(|page| &page.name));
}

#[test]
fn every_exception_is_for_a_block_that_is_there() {
    let is_used = |(name, text, _): &&(&str, &str, &str)| page(name).written_in("sh").any(|block| block.contains(text));
    assert_none("stale entries", NOT_RUN.iter().chain(BEFORE).filter(|entry| !is_used(entry)));
}

#[test]
fn every_command_in_a_block_or_in_the_text_parses() {
    let place = Gateway::embedded("");
    // The parser refuses whatever it does not know before it comes to `--help`, and nothing is run.
    let parses = |words: &[String]| {
        let arguments: Vec<_> = words.iter().map(String::as_str).chain(["--help"]).collect();
        run(&place, &arguments).status.success()
    };
    let wrong =
        commands("a=$(hookledger absent | b) && hookledger deliveries \\\n --status lost # c\nhookledger tail -x");
    assert_eq!(wrong.iter().map(|words| parses(words)).collect::<Vec<_>>(), [false; 3]);

    for page in PAGES.iter() {
        let mut all: Vec<_> =
            page.written_in("sh").chain(page.spans.iter().map(|span| &**span)).flat_map(commands).collect();
        all.sort();
        all.dedup();
        assert_none(&format!("refused in {}", page.name), all.iter().filter(|words| !parses(words)));
    }
}
