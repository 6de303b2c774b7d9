//! The usual mistakes in the file, told in the file's own terms. No value is repeated, since it may be a secret.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::anyhow;
use toml::de::{DeTable, DeValue};

const NAMED_TABLES: [&str; 5] = ["sources", "targets", "routes", "tenants", "oidc"];
const TOP_KEYS: [&str; 4] = ["public_url", "admin_url", "trusted_proxies", "environment"];
const OPTIONS_OF_SERVE: [&str; 9] = ["ingress", "admin", "data", "keys", "store", "port", "host", "listen", "server"];
/// Where a dollar sign is ordinary text.
const FREE_TEXT: [&str; 5] = ["template", "when", "match", "exclude", "known_events"];

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let shown = path.display();
    std::fs::read_to_string(path).map_err(|error| match error.kind() {
        ErrorKind::InvalidData => anyhow!("{shown} is not UTF-8; save it as that, and not as UTF-16 or Latin-1"),
        _ => anyhow!("cannot read {shown}: {error}"),
    })
}

/// Rewords what serde says of the value at `keys`.
pub fn reworded(keys: &[&str], message: &str) -> String {
    let quotes_the_value =
        ["invalid type", "invalid value", "unknown variant"].iter().any(|own| message.starts_with(own));
    let expected = message.rsplit_once(", expected ").map(|(_, expected)| expected).filter(|_| quotes_the_value);
    match (keys, expected) {
        ([section] | [section, _], Some(_)) if NAMED_TABLES.contains(section) => {
            format!("each has a name and a table of its own, in single brackets: [{section}.NAME]")
        }
        (_, Some(expected)) => format!("expected {}", in_plain_words(expected)),
        ([key], None) if OPTIONS_OF_SERVE.contains(key) => {
            "addresses, folders and the store are not set in the file: see `hookledger serve --help`".into()
        }
        ([_, .., key], None) if TOP_KEYS.contains(key) && message.starts_with("unknown field") => {
            "it belongs at the top of the file, above the first [table]".into()
        }
        _ => message.into(),
    }
}

fn in_plain_words(expected: &str) -> &str {
    match expected {
        "a boolean" => "true or false, without quotes",
        "a sequence" => "a list, in square brackets",
        "i64" => "a whole number, without quotes",
        "u16" | "u32" | "u64" | "usize" => "a whole number, without quotes or a sign",
        _ if expected == "a map" || expected.starts_with("struct ") => "a table, such as { key = \"value\" }",
        _ => expected,
    }
}

pub fn unset_variable(name: &str) -> String {
    match is_usual_name(name) {
        true => format!("the variable {name} is not set"),
        false => "no variable has that name: `env` takes a name, such as APP_SECRET, and not the value".into(),
    }
}

fn is_usual_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_uppercase())
        && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
}

/// The offset of a string that names a variable as other programs' files do. Taken literally, it would be a secret
/// that anyone can guess and no sender has.
pub fn unexpanded_variable(table: &DeTable) -> Option<usize> {
    let mut values = table.iter().filter(|(key, _)| !FREE_TEXT.contains(&key.get_ref().as_ref()));
    values.find_map(|(_, value)| unexpanded_within(value))
}

fn unexpanded_within(value: &toml::Spanned<DeValue>) -> Option<usize> {
    match value.get_ref() {
        DeValue::String(text) => names_a_variable(text).then(|| value.span().start),
        DeValue::Array(items) => items.iter().find_map(unexpanded_within),
        DeValue::Table(table) => unexpanded_variable(table),
        _ => None,
    }
}

fn names_a_variable(text: &str) -> bool {
    let mut in_braces = text.split("${").skip(1).filter_map(|rest| rest.split_once(['}', ':']));
    ["$", "env:"].iter().filter_map(|prefix| text.strip_prefix(prefix)).any(is_usual_name)
        || in_braces.any(|(name, _)| is_usual_name(name))
}
