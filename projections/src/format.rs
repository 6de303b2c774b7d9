//! The version of the saved projections. Rows are packed without field names, so those of another shape would be
//! misread. The version is therefore a hash of every definition that decides the shape, and a test keeps it so.

/// Projections of any other version are folded again.
pub(crate) const FORMAT_VERSION: u32 = 0x31c0_cb80;

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};
    use std::path::Path;

    use super::*;

    /// Raise it when the same events come to be folded into other values, or keys to be spelled another way.
    const MEANING: u32 = 1;
    const SAVED: [&str; 10] =
        ["SCHEMA", "CHUNK_BITS", "ZONE_EVENTS", "Field", "Mark", "Delivery", "Queue", "Registry", "Sighting", "Tally"];

    /// Each type and constant of a file that rustfmt has laid out, by name, with its attributes and without comments.
    fn definitions(source: &str) -> Vec<(String, String)> {
        let mut lines = source.lines().filter(|line| !line.trim_start().starts_with("//"));
        let (mut found, mut text) = (Vec::new(), String::new());
        while let Some(line) = lines.next() {
            let mut words = words(line).skip_while(|word| ["pub", "crate", "super"].contains(word));
            if line.trim_start().starts_with("#[serde") {
                text += line;
            } else if let (Some("struct" | "enum" | "type" | "const"), Some(name)) = (words.next(), words.next()) {
                text += line;
                let is_whole = |text: &str| {
                    text.ends_with([';', '}'])
                        && text.matches('"').count().is_multiple_of(2)
                        && text.matches('{').count() == text.matches('}').count()
                };
                while !is_whole(&text)
                    && let Some(line) = lines.next()
                {
                    text += line;
                }
                found.push((name.into(), std::mem::take(&mut text)));
            } else if !line.trim_start().starts_with("#[") {
                text.clear();
            }
        }
        found
    }

    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
    }

    fn read_definitions(folder: &Path, into: &mut BTreeMap<String, BTreeSet<String>>) {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                read_definitions(&path, into);
            } else if path.extension().is_some_and(|ending| ending == "rs") {
                for (name, text) in definitions(&std::fs::read_to_string(path).unwrap()) {
                    into.entry(name).or_default().insert(text);
                }
            }
        }
    }

    /// The definitions of what is saved and of all that those name, without their layout or visibility.
    fn shapes() -> BTreeSet<String> {
        let mut all = BTreeMap::new();
        for folder in ["src", "../schemas/src"] {
            read_definitions(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), &mut all);
        }
        assert!(SAVED.iter().all(|name| all.contains_key(*name)), "something in SAVED has been renamed");
        let (mut unvisited, mut shapes) = (SAVED.map(String::from).to_vec(), BTreeSet::new());
        while let Some(name) = unvisited.pop() {
            for text in all.remove(&name).unwrap_or_default() {
                unvisited.extend(words(&text).map(String::from));
                let bare = ["pub(crate)", "pub(super)", "pub ", " ", ","]
                    .iter()
                    .fold(text, |text, noise| text.replace(noise, ""));
                shapes.insert(bare);
            }
        }
        shapes
    }

    #[test]
    fn the_version_is_that_of_the_shapes() {
        let text = format!("{MEANING}{}", String::from_iter(shapes()));
        let hash = hookledger_proof::leaf_hash(text.as_bytes()).0;
        // SQLite keeps it as a signed number.
        let version = u32::from_be_bytes(*hash.first_chunk().unwrap()) >> 1;
        assert!(FORMAT_VERSION == version, "what is saved has changed: set FORMAT_VERSION to {version:#010x}");
    }

    #[test]
    fn types_that_are_saved_only_within_others_count_and_those_that_are_not_saved_do_not() {
        let shapes = shapes();
        let counts =
            |start: &str| shapes.iter().any(|shape| shape.starts_with(start) || shape.contains(&format!("]{start}")));
        assert!(["structAssignment{", "enumSendStatus{", "structTarget{", "structCounts{"].map(counts) == [true; 4]);
        assert!(["structLayer{", "enumCommand{"].map(counts) == [false; 2]);
    }
}
