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
        let page = fetch(&gateway, view);
        assert!(page.text().contains("main.js"));
        let policy = page.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
    }
    fetch(&gateway, "/console/assets/absent.js").expect(404);
}

#[test]
fn a_browser_keeps_the_files_of_this_edition_and_never_the_page() {
    let gateway = Gateway::running("");
    let page = fetch(&gateway, "/console/");
    let script = page.text().split('"').find(|piece| piece.ends_with("/main.js")).unwrap().to_owned();
    assert_eq!(page.header("cache-control"), Some("no-store"));
    assert_eq!(fetch(&gateway, &script).expect(200).header("cache-control"), Some("max-age=31536000, immutable"));
    for other in ["/console/assets/main.js", "/console/assets/v-0/main.js"] {
        assert_eq!(fetch(&gateway, other).expect(200).header("cache-control"), Some("no-store"));
    }
}
