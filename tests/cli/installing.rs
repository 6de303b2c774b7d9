//! The release archive and the shell completions.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use super::process::{Process, run};
use crate::support::Gateway;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/build-archive");

#[track_caller]
fn bash(folder: &Path, script: &str) -> String {
    Process::start(Command::new("bash").args(["-ec", script]).current_dir(folder)).ends_with(0).out()
}

/// What bash offers for the last word of `line`.
fn offered(script: &Path, line: &str) -> Vec<String> {
    let completing = format!(
        r#"source {script:?}; COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
        function=$(complete -p hookledger | sed 's/.*-F \([^ ]*\).*/\1/')
        "$function" hookledger "${{COMP_WORDS[COMP_CWORD]}}" "${{COMP_WORDS[COMP_CWORD - 1]}}"; echo "${{COMPREPLY[@]}}""#
    );
    bash(Path::new("/"), &completing).split_whitespace().map(Into::into).collect()
}

#[test]
#[ignore = "needs bash"]
fn bash_completes_commands_options_and_values() {
    let user = Gateway::embedded("");
    let script = user.path("completions");
    fs::write(&script, run(&user, &["completions", "Bash"], 0).bytes()).unwrap();
    assert_eq!(offered(&script, "hookledger de"), ["demo", "deliveries"]);
    assert_eq!(offered(&script, "hookledger keys ro"), ["rotate"]);
    assert_eq!(offered(&script, "hookledger serve --ing"), ["--ingress"]);
    assert_eq!(offered(&script, "hookledger deliveries --status p"), ["pending", "processed"]);
}

#[test]
#[ignore = "needs bash, git and tar"]
fn the_archive_unpacked_elsewhere_takes_a_webhook() {
    let user = Gateway::embedded("");
    let mut packing = Command::new(SCRIPT);
    packing.args(["--binary", env!("CARGO_BIN_EXE_hookledger"), "--out", "."]).current_dir(user.path(""));
    let packed = packing.output().unwrap();
    assert!(packed.status.success(), "{}", String::from_utf8_lossy(&packed.stderr));
    let archive = String::from_utf8(packed.stdout).unwrap().trim().to_owned();
    bash(&user.path(""), &format!("shasum -a 256 -c {archive:?}.sha256; tar -xzf {archive:?}"));

    let folder = Path::new(archive.strip_suffix(".tar.gz").unwrap());
    assert!(
        folder.file_name().unwrap().to_str().unwrap().starts_with(concat!("hookledger-", env!("CARGO_PKG_VERSION")))
    );
    for file in ["LICENSE", "README.md", "docs/cli.md", "deploy/alerts.yml", "completions/_hookledger"] {
        assert!(fs::metadata(folder.join(file)).unwrap().len() > 0, "{file}");
    }
    let [crates, notices] =
        ["crates", "notices"].map(|name| fs::read_to_string(folder.join(format!("licences/{name}.txt"))).unwrap());
    assert!(crates.lines().any(|line| line.starts_with("tokio v") && line.contains(" MIT https://")), "{crates}");
    assert!(notices.contains("Tokio Contributors") && !notices.contains("/registry/src/"));
    assert_eq!(offered(&folder.join("completions/hookledger.bash"), "hookledger ser"), ["serve"]);

    let unpacked = |arguments: &[&str]| {
        let mut command = Command::new(folder.join("hookledger"));
        Process::start(command.args(arguments).current_dir(folder).env_clear().envs(&user.env))
    };
    let gateway = unpacked(&["serve"]);
    gateway.says(r#""head":"#);
    let ready = gateway.err().lines().find(|line| line.contains(r#""ready""#)).unwrap().to_owned();
    let ready: serde_json::Value = serde_json::from_str(&ready).unwrap();
    let [ingress, admin] = ["ingress", "admin"].map(|name| ready[name].as_str().unwrap());
    let id = unpacked(&["send", "--ingress", ingress, "--json"]).ends_with(0).json()["id"].clone();
    assert_eq!(unpacked(&["deliveries", "--url", admin, "--json"]).ends_with(0).json()[0]["id"], id);
}

/// A release build takes too long for a test, so a stand-in for cargo plays one that kept a path.
#[test]
#[ignore = "needs a POSIX shell"]
fn a_built_binary_that_names_the_builders_home_is_not_packed() {
    let user = Gateway::embedded("");
    let cargo = r#"#!/bin/sh
        release=$CARGO_TARGET_DIR/builder/release; mkdir -p "$release"; echo "$HOME/main.rs" >"$release/hookledger""#;
    for (name, script) in [("cargo", cargo), ("rustc", "#!/bin/sh\necho builder")] {
        // Written by another process: a file that this one has just had open for writing may not be run yet.
        let writing =
            Command::new("sh").args(["-c", r#"printf %s "$1" >"$0""#]).arg(user.path(name)).arg(script).status();
        assert!(writing.unwrap().success());
        fs::set_permissions(user.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let mut building = Command::new(SCRIPT);
    building.env("PATH", format!("{}:/usr/bin:/bin", user.path("").display())).env("HOME", user.path("home"));
    Process::start(building.env("CARGO_TARGET_DIR", user.path("target"))).ends_with(1).says("still holds a path");
    assert!(!user.path("target/dist").exists());
}
