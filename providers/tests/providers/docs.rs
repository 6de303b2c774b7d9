use std::path::Path;

use hookledger_providers::*;

const INTRODUCTION: &str = "# Catalog of providers

This page is generated from the catalog: `UPDATE_DOCS=1 cargo test -p hookledger-providers docs` writes it again.
[Providers](providers.md) explains the columns. No live provider was contacted, and their menus change.
";

fn code(places: &str) -> String {
    spell_places(places).iter().map(|place| format!("`{place}`")).collect::<Vec<_>>().join(", ")
}

fn span(seconds: u64) -> String {
    let (size, unit) = [(86_400, "d"), (3600, "h"), (60, "m"), (1, "s")]
        .into_iter()
        .find(|(size, _)| seconds.is_multiple_of(*size))
        .unwrap();
    format!("{}{unit}", seconds / size)
}

fn table(title: &str, headings: &str, cells: impl Fn(&Provider) -> Vec<String>) -> String {
    let mut providers: Vec<_> = all().iter().collect();
    providers.sort_by_key(|provider| provider.name);
    let row = |provider: &&Provider| format!("| `{}` | {} |\n", provider.name, cells(provider).join(" | "));
    let rule = "|---".repeat(headings.split('|').count() + 1);
    format!("\n## {title}\n\n| Provider | {headings} |\n{rule}|\n{}", providers.iter().map(row).collect::<String>())
}

fn page() -> String {
    let options = Options::default();
    let setting_up = table("Setting up", "For | The secret, and what to paste where", |provider| {
        vec![provider.title.into(), provider.setup.into()]
    });
    let checks = table("What is checked and read", "Trust | Check | Proof | Window | Id | Event type", |provider| {
        let ((trust, detail), (id, event)) = (provider.trust_and_detail(), provider.id_and_event(&options));
        let detail = format!("{detail}{}", if provider.signs_url(&options) { "; signs the URL" } else { "" });
        let id =
            code(id) + &provider.dedup_seconds.map(|seconds| format!(", for {}", span(seconds))).unwrap_or_default();
        let window = provider.tolerance().map(span).unwrap_or_default();
        vec![trust.word().into(), detail, code(provider.proof(&options)), window, id, code(event)]
    });
    let evidence = table("Evidence", "Evidence | Checked against", |provider| {
        <[_; 2]>::from(provider.evidence.word_and_source()).map(String::from).into()
    });
    [INTRODUCTION, &setting_up, &checks, &evidence].concat()
}

#[test]
fn the_catalogs_page_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/catalog.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page(), "run this test again with UPDATE_DOCS=1");
}
