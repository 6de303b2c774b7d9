//! The manual's pages, taken apart.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub static PAGES: LazyLock<Vec<Page>> = LazyLock::new(|| {
    let files = ["", "docs"].into_iter().flat_map(|folder| entries(&Path::new(ROOT).join(folder)));
    files.filter(|file| file.extension().is_some_and(|ending| ending == "md")).map(Page::read).collect()
});

#[derive(Default)]
pub struct Page {
    pub file: PathBuf,
    /// Such as `api.md`.
    pub name: String,
    pub blocks: Vec<Block>,
    /// Code in running text and tables.
    pub spans: Vec<String>,
    pub links: Vec<String>,
    pub anchors: Vec<String>,
}

pub struct Block {
    pub language: String,
    pub text: String,
}

pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
}

#[track_caller]
pub fn page(name: &str) -> &'static Page {
    PAGES.iter().find(|page| page.name == name).unwrap_or_else(|| panic!("there is no page {name}"))
}

/// Every block of a language, with its page's name.
pub fn blocks(language: &str) -> Vec<(&'static str, &'static str)> {
    let all: Vec<_> = PAGES.iter().flat_map(|page| page.written_in(language).map(|text| (&*page.name, text))).collect();
    assert!(!all.is_empty(), "no {language} block was found");
    all
}

impl Page {
    fn read(file: PathBuf) -> Self {
        let markdown = fs::read_to_string(&file).unwrap();
        let name = file.file_name().unwrap().to_str().unwrap().into();
        let (mut page, mut language, mut text) = (Self { file, name, ..Self::default() }, String::new(), String::new());
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. } | Tag::CodeBlock(CodeBlockKind::Indented)) => text.clear(),
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(fence))) => {
                    (language, text) = (fence.to_string(), String::new());
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(piece) => text.push_str(&piece),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.spans.push(code.to_string());
                }
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::End(TagEnd::CodeBlock) => {
                    page.blocks.push(Block { language: std::mem::take(&mut language), text: text.clone() });
                }
                _ => {}
            }
        }
        page
    }

    pub fn written_in(&self, language: &str) -> impl Iterator<Item = &str> {
        self.blocks.iter().filter(move |block| block.language == language).map(|block| &*block.text)
    }

    /// Whether a name stands whole in its code spans or its configuration samples.
    pub fn names(&self, name: &str) -> bool {
        let code = self.spans.iter().map(String::as_str).chain(self.written_in("toml"));
        code.flat_map(|text| text.split(|character| !is_in_name(character))).any(|word| word == name)
    }
}

pub fn is_in_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}

/// As GitHub and Gitea make them.
fn anchor(heading: &str) -> String {
    heading.to_lowercase().replace(' ', "-").chars().filter(|character| is_in_name(*character)).collect()
}
