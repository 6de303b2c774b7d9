use std::fs;
use std::path::{Path, PathBuf};

use super::assert_none;
use super::pages::{PAGES, Page, ROOT, entries, is_in_name, page};

const SOURCE_ENDINGS: [&str; 8] = ["rs", "toml", "yml", "js", "html", "py", "service", "socket"];
/// Built or downloaded.
const FOREIGN_FOLDERS: [&str; 2] = ["target", "node_modules"];

fn leads_somewhere(from: &Page, link: &str) -> bool {
    let (path, anchor) = link.split_once('#').map_or((link, None), |(path, anchor)| (path, Some(anchor)));
    let file = if path.is_empty() { from.file.clone() } else { from.file.with_file_name(path) };
    let Ok(file) = file.canonicalize() else { return false };
    anchor.is_none_or(|anchor| {
        PAGES.iter().any(|to| to.file.canonicalize().unwrap() == file && to.anchors.iter().any(|own| own == anchor))
    })
}

fn sources(path: PathBuf) -> Vec<PathBuf> {
    if !path.is_dir() {
        let is_source = path.extension().is_some_and(|ending| SOURCE_ENDINGS.iter().any(|own| ending == *own));
        return Vec::from_iter(is_source.then_some(path));
    }
    let is_ours = |entry: &PathBuf| {
        let name = entry.file_name().unwrap().to_string_lossy();
        !name.starts_with('.') && !FOREIGN_FOLDERS.contains(&&*name)
    };
    entries(&path).into_iter().filter(is_ours).flat_map(sources).collect()
}

#[test]
fn every_link_and_anchor_leads_somewhere() {
    let readme = page("README.md");
    assert!(leads_somewhere(readme, "docs/api.md#a-deliverys-summary"));
    assert!(!leads_somewhere(readme, "docs/api.md#absent") && !leads_somewhere(readme, "absent.md"));

    let links = PAGES.iter().flat_map(|page| page.links.iter().map(move |link| (page, link)));
    let broken = links.filter(|(page, link)| !link.starts_with("https://") && !leads_somewhere(page, link));
    assert_none("broken links", broken.map(|(page, link)| format!("{}: {link}", page.name)));
}

#[test]
fn the_readme_lists_every_page() {
    let listed = |name| page("README.md").links.contains(&format!("docs/{name}"));
    let in_docs = PAGES.iter().filter(|page| page.file.parent().unwrap().ends_with("docs"));
    assert_none("pages that are not in the index", in_docs.map(|page| &page.name).filter(|name| !listed(*name)));
}

#[test]
fn every_page_that_the_code_names_exists() {
    let mut named = Vec::new();
    for file in sources(ROOT.into()) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        let words = text.split(|character| !is_in_name(character) && !matches!(character, '/' | '.'));
        let paths = words.map(|word| word.trim_matches(['.', '/']));
        let pages = paths.filter(|path| path.starts_with("docs/") && path.ends_with(".md"));
        named.extend(pages.map(|path| (file.clone(), path.to_owned())));
    }
    assert!(!named.is_empty());
    assert_none("absent pages", named.iter().filter(|(_, path)| !Path::new(ROOT).join(path).exists()));
}
