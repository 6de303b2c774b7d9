//! What each crate may know, as ARCHITECTURE.md has it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

const RUNTIME: &[&str] = &["tokio", "hyper", "axum", "ractor", "rusqlite", "fjall", "fastrand", "rand"];
const OUTSIDE_WORLD: &[&str] = &["std::fs", "std::env", "std::thread", "std::process", "TcpStream", "Instant::now"];

struct Layer {
    folder: &'static str,
    /// The crates of ours that it may depend on, by folder.
    above: &'static [&'static str],
    barred_crates: &'static [&'static str],
    barred_words: &'static [&'static str],
}

const fn pure(folder: &'static str, above: &'static [&'static str]) -> Layer {
    Layer { folder, above, barred_crates: RUNTIME, barred_words: OUTSIDE_WORLD }
}

const fn layer(folder: &'static str, above: &'static [&'static str], barred_crates: &'static [&'static str]) -> Layer {
    Layer { folder, above, barred_crates, barred_words: &[] }
}

const BELOW_THE_ACTORS: &[&str] = &["ractor", "axum"];
const LAYERS: [Layer; 14] = [
    pure("schemas", &[]),
    pure("providers", &[]),
    pure("routing", &[]),
    pure("chat", &["schemas", "routing"]),
    pure("proof", &["schemas"]),
    layer("store", &[], BELOW_THE_ACTORS),
    layer("store/postgres", &["store"], BELOW_THE_ACTORS),
    layer("store/kurrent", &["store"], BELOW_THE_ACTORS),
    layer("projections", &["schemas", "proof"], &["ractor", "axum", "http", "hyper", "tokio"]),
    layer("outbound", &[], BELOW_THE_ACTORS),
    layer("identity", &["schemas", "outbound"], BELOW_THE_ACTORS),
    layer("brokers", &["schemas", "outbound"], BELOW_THE_ACTORS),
    layer("serving", &[], BELOW_THE_ACTORS),
    layer(
        "actors",
        &[
            "schemas",
            "providers",
            "routing",
            "chat",
            "proof",
            "store",
            "projections",
            "outbound",
            "identity",
            "brokers",
        ],
        &["axum", "hyper", "rusqlite", "tokio-postgres"],
    ),
];
const BARRED_FROM_THE_BINARY: [&str; 7] = ["rusqlite", "fjall", "tokio-postgres", "ring", "sha2", "hmac", "ractor"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn manifest(folder: &str) -> toml::Table {
    fs::read_to_string(root().join(folder).join("Cargo.toml")).unwrap().parse().unwrap()
}

/// Ours by folder, and the others by name.
fn dependencies(folder: &str) -> (BTreeSet<String>, BTreeSet<String>) {
    let (workspace, own) = (manifest(""), manifest(folder));
    let folder_of = |name: &str| Some(workspace["workspace"]["dependencies"].get(name)?.get("path")?.as_str()?.into());
    let (ours, others): (Vec<_>, Vec<_>) =
        own["dependencies"].as_table().unwrap().keys().partition(|name| name.starts_with("hookledger-"));
    (ours.into_iter().map(|name| folder_of(name).unwrap()).collect(), others.into_iter().cloned().collect())
}

/// The files under a crate's `src` whose code, tests aside, has this text.
fn files_with(folder: &str, text: &str) -> Vec<PathBuf> {
    let (mut unvisited, mut found) = (vec![root().join(folder).join("src")], Vec::new());
    while let Some(path) = unvisited.pop() {
        if path.is_dir() {
            unvisited.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|ending| ending == "rs") {
            let source = fs::read_to_string(&path).unwrap();
            let has_it = source.split("#[cfg(test)]").next().unwrap().contains(text);
            found.extend(has_it.then(|| path.strip_prefix(root()).unwrap().to_owned()));
        }
    }
    found
}

#[test]
fn each_crate_keeps_to_what_it_may_know() {
    for Layer { folder, above, barred_crates, barred_words } in LAYERS {
        let (ours, others) = dependencies(folder);
        ours.iter().for_each(|own| assert!(above.contains(&own.as_str()), "{folder} depends on {own}"));
        barred_crates.iter().for_each(|name| assert!(!others.contains(*name), "{folder} depends on {name}"));
        barred_words.iter().for_each(|word| assert_eq!(files_with(folder, word), [] as [PathBuf; 0], "{word}"));
    }
}

#[test]
fn the_binary_is_made_of_those_crates_and_knows_no_sql_or_cryptography() {
    let (ours, others) = dependencies("");
    ours.iter().for_each(|own| assert!(LAYERS.iter().any(|layer| layer.folder == own), "{own} has no layer"));
    BARRED_FROM_THE_BINARY.iter().for_each(|name| assert!(!others.contains(*name), "the binary depends on {name}"));
}

#[test]
fn one_file_names_the_shared_stores_and_one_reads_the_wall_clock() {
    for name in ["hookledger_postgres", "hookledger_kurrent"] {
        assert_eq!(files_with("", name), [Path::new("src/stores.rs")]);
    }
    for folder in ["", "actors"] {
        let readers = ["SystemTime::now", "Timestamp::now"].map(|call| files_with(folder, call)).concat();
        assert!(readers.iter().all(|file| file == "actors/src/clock.rs"), "{readers:?}");
    }
    assert_eq!(files_with("actors", "SystemTime::now").len(), 1);
}
