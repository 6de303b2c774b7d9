//! The console's files, as the binary serves them.

use std::path::Path;

use crate::support::{Connection, Gateway, Reply};

fn fetch(gateway: &Gateway, path: &str) -> Reply {
    Connection::open(gateway.admin).unwrap().request("GET", path, &[] as &[(&str, String)], b"").unwrap()
}

fn assert_served(gateway: &Gateway, file: &Path, path: &str) {
    if file.is_file() {
        return assert_eq!(fetch(gateway, path).body, std::fs::read(file).unwrap(), "{path}");
    }
    for entry in std::fs::read_dir(file).unwrap().flatten() {
        assert_served(gateway, &entry.path(), &format!("{path}/{}", entry.file_name().display()));
    }
}

#[test]
fn every_file_is_in_the_binary_and_every_view_is_the_page() {
    let (gateway, folder) = (Gateway::running(""), Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/console")));
    assert_served(&gateway, &folder.join("assets"), "/console/assets");
    assert_eq!(fetch(&gateway, "/").header("location"), Some("/console/"));
    for view in ["/console/", "/console/sources/acme.billing"] {
        assert_served(&gateway, &folder.join("index.html"), view);
        let page = fetch(&gateway, view);
        let policy = page.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    }
    fetch(&gateway, "/console/assets/absent.js").expect(404);
}
