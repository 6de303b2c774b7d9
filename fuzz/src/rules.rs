//! What tenants write: patterns, search phrases, conditions and templates. An input's first line is that, and the
//! rest is the text that it meets.

use std::collections::BTreeMap;

use hookledger_routing::limits::MAX_OUTPUT_BYTES;
use hookledger_routing::*;

use crate::{Seeds, first_line, texts};

pub const FACTS: Facts = Facts { id: "id-1", source: "forge", provider: "github", event: Some("push"), action: None };
const MAX_INFLATED: u64 = 64 << 10;
const PAYLOAD: &str = r#"{"ref":"refs/heads/main","size":2.5,"commits":[{"id":1,"message":"caf\u00e9"},{"id":null}]}"#;

fn split(input: &[u8]) -> Option<(&str, &[u8])> {
    let (written, text) = first_line(input);
    Some((str::from_utf8(written).ok()?, text))
}

pub fn pattern_seeds() -> Seeds {
    texts(&["invoice.*\nInvoice.paid", "a?c*[bot]\nabc-[BOT]", "push\nPUSH", "/^v\\d+(a|b){2}$/i\nv1ab", "σ*\nΣς"])
}

pub fn check_pattern(input: &[u8]) {
    let Some((pattern, text)) = split(input) else { return };
    let Ok(compiled) = Patterns::compile(&[pattern.into()]) else { return };
    let found = compiled.matches(&String::from_utf8_lossy(text));
    if !pattern.starts_with('/') {
        assert!(compiled.matches(pattern), "a glob matches itself");
        assert!(!input.is_ascii() || found == glob_matches(pattern.as_bytes(), text));
    }
}

/// The textbook way: for each start of the glob, which starts of the text it matches.
fn glob_matches(glob: &[u8], text: &[u8]) -> bool {
    let mut reached: Vec<bool> = (0..=text.len()).map(|length| length == 0).collect();
    for symbol in glob {
        let before = reached.clone();
        reached[0] &= *symbol == b'*';
        for (index, letter) in text.iter().enumerate() {
            reached[index + 1] = match symbol {
                b'*' => before[index + 1] || reached[index],
                _ => before[index] && (*symbol == b'?' || symbol.eq_ignore_ascii_case(letter)),
            };
        }
    }
    reached[text.len()]
}

pub fn phrase_seeds() -> Seeds {
    let mut seeds = texts(&["a@b.example\nto=A%40b.example", "café au\n\"caf\\u00e9+au\"", "😀\n%5Cud83d%5Cude00"]);
    seeds.extend([
        b"ab\n\xff\xfea\0b\0".into(),
        b"ab\n\x1f\x8b\x08\0\0\0\0\0\0\0\x01\x02\0\xfd\xffab\xcc\xcc\xcc\xcc\x02\0\0\0".into(),
    ]);
    seeds
}

pub fn check_phrase(input: &[u8]) {
    let Some((words, text)) = split(input) else { return };
    let Ok(phrase) = Phrase::new(words) else { return };
    let mut scanner = phrase.scanner();
    for (content_type, encoding) in [(None, None), (Some("text/plain; charset=shift_jis"), Some("deflate"))] {
        _ = scanner.finds_in_body(text, content_type, encoding, MAX_INFLATED);
    }
    if input.is_ascii() && !input.iter().any(|byte| b"\\%+".contains(byte)) {
        let expected = String::from_utf8_lossy(text).to_ascii_lowercase().contains(&words.to_ascii_lowercase());
        assert_eq!(scanner.finds(text), expected);
    }

    // An erasure by phrase must find it however it was written, and whatever stands round it.
    let as_json = |text: &str| text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect::<String>();
    let as_form = |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    let quoted = serde_json::to_string(words).unwrap();
    for written in [words.into(), as_json(words), as_form(words), as_form(&quoted), as_json(&as_form(words)), quoted] {
        assert!(scanner.finds(&[text, b" ", written.as_bytes(), b" ", text].concat()), "{written}");
    }
}

pub fn expression_seeds() -> Seeds {
    let written = [
        "body.commits.exists(commit, has(commit.message) && commit.message.matches('^c')) ? size(body.ref) > 2 : false",
        "headers['x-team'] in ['a', 'b'] || body.size * 2.0 >= double(body.commits[0].id) && !(event == 'push')",
        "{% for commit in body.commits %}{{ commit.id }}{% if not loop.last %},{% endif %}{% endfor %}",
        r#"{"text": {{ (body.ref ~ '!') | upper | tojson }}, "rest": {{ body.commits[1:] | length + 1 }} }"#,
    ];
    written.map(|written| format!("{written}\n{PAYLOAD}").into()).into()
}

/// As a condition and as a template. Either gives the same answer twice, within its limits.
pub fn check_expression(input: &[u8]) {
    let Some((written, payload)) = split(input) else { return };
    let (none, headers) = (BTreeMap::new(), [("x-team".into(), "a".into())]);
    let content = || Content::new(FACTS.provider, FACTS.event, &headers, payload);
    if let Ok(rule) = Rule::compile(&RuleText { matches: &none, exclude: &none, when: Some(written) }) {
        assert_eq!(rule.matches(&FACTS, &content()).ok(), rule.matches(&FACTS, &content()).ok());
    }
    if let Ok(template) = Template::compile(written) {
        let output = template.render(&FACTS, &content()).ok();
        assert!(output == template.render(&FACTS, &content()).ok());
        assert!(output.is_none_or(|output| output.len() <= MAX_OUTPUT_BYTES));
    }
}
