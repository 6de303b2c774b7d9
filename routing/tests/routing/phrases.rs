use std::io::Write;

use base64::prelude::*;
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};
use hookledger_routing::{Phrase, Undecodable};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const ADDRESS: &str = "Jürgen+shop@example.com";
const LIMIT: u64 = 4 << 20;

fn search(phrase: &str, body: &[u8], content_type: &str, encoding: &str) -> Result<bool, Undecodable> {
    Phrase::new(phrase).unwrap().scanner().finds_in_body(body, Some(content_type), Some(encoding), LIMIT)
}

fn gzip(text: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn an_address_is_found_however_it_is_written() {
    let utf16 = |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    let bodies = [
        "JÜRGEN+SHOP@EXAMPLE.COM".into(),
        br#"{"to":"j\u00DCrgen+shop\u0040example.com"}"#.to_vec(),
        br#"{"inner":"{\"to\":\"j\\u00fcrgen+shop\\u0040example.com\"}"}"#.to_vec(),
        b"to=j%C3%BCrgen%2bshop%40example.com".to_vec(),
        b"to=j%FCrgen+shop%40example.com".to_vec(),
        b"payload=%7B%22to%22%3A%22j%5Cu00fcrgen%2Bshop%5Cu0040example.com%22%7D".to_vec(),
        br#"{"url":"https:\/\/a.test\/?next=%2F%3Fto%3Dj%25C3%25BCrgen%252Bshop%2540example.com"}"#.to_vec(),
        b"{\"to\":\"j\xfcrgen+shop\\u0040example.com\"}".to_vec(),
        b"\xff j\xc3\xbcrgen+shop\\u0040example.com".to_vec(),
        utf16("\u{feff}jürgen+shop\\u0040example.com", u16::to_le_bytes),
        utf16("{\"to\":\"jürgen+shop@example.com\"}", u16::to_be_bytes),
    ];
    for body in bodies {
        for body in [gzip(&body), body] {
            assert_eq!(search(ADDRESS, &body, "", ""), Ok(true), "{}", body.escape_ascii());
            assert_eq!(search("jurgen+shop@example.com", &body, "", ""), Ok(false));
        }
    }
}

#[test]
fn charsets_spaces_and_texts_that_only_look_like_escapes() {
    let cases: [(&str, &[u8], &str, bool); 10] = [
        ("иван", b"\xc8\xe2\xe0\xed", "text/plain; Charset=\"windows-1251\"", true),
        ("иван", b"name=%C8%E2%E0%ED", "application/x-www-form-urlencoded;charset=cp1251", true),
        ("山田", b"\x8e\x52\x93\x63", "text/plain; charset=Shift_JIS", true),
        ("plain", b"plain", "text/plain; charset=utf-16", true),
        ("é", "鈴木".as_bytes(), "", false),
        ("Jane Doe", b"name=jane+doe", "", true),
        ("jane+doe", b"jane doe", "", false),
        ("100%ab@x", br"100%ab\u0040x", "", true),
        ("a/😀", br"a\/\ud83d\ude00", "", true),
        ("a.c", br"abc \u00 \ud83d %4 \", "", false),
    ];
    for (phrase, body, content_type, expected) in cases {
        assert_eq!(search(phrase, body, content_type, ""), Ok(expected), "{phrase}");
    }
}

#[test]
fn an_address_is_found_in_base64_wherever_it_begins_and_its_lines_break() {
    for before in 0..60 {
        let text = format!("{}Ann?~@Example.COM>", "x".repeat(before));
        for digits in [BASE64_STANDARD.encode(&text), BASE64_URL_SAFE_NO_PAD.encode(&text)] {
            let (line, rest) = digits.split_at(digits.len().min(76));
            for line_break in ["", "\r\n", r"\r\n", r"\n"] {
                let body = format!(r#"{{"data":"{line}{line_break}{rest}"}}"#);
                let finds = |phrase| search(phrase, body.as_bytes(), "", "").unwrap();
                assert!(finds("ann?~@example.com"), "{body}");
                assert!(!finds("qnn?~@example.com") && !finds("ann?~@example.con"), "{body}");
            }
        }
    }
    let digits = BASE64_STANDARD.encode("ann@a.de");
    assert_eq!(["ann@a.de", "nn@a.de"].map(|own| search(own, digits.as_bytes(), "", "")), [Ok(true), Ok(false)]);
    assert_eq!(search(&"a".repeat(1024), BASE64_STANDARD.encode("A".repeat(1024)).as_bytes(), "", ""), Ok(true));
}

#[test]
fn escapes_are_undone_four_deep() {
    let nested = |layers: usize| format!("a%{}40b", "25".repeat(layers - 1));
    assert_eq!([4, 5].map(|layers| search("a@b", nested(layers).as_bytes(), "", "")), [Ok(true), Ok(false)]);
}

#[test]
fn a_body_is_passed_over_once_unless_an_escape_could_hide_the_phrase() {
    let phrase = Phrase::new("jane@example.com").unwrap();
    for (text, is_once) in [(r#"{"text":"a\n\"b\" \u003c \u00fc \/ c%20d 50%"}"#, true), (r"john\u0040", false)] {
        let mut scanner = phrase.scanner();
        assert!(!scanner.finds(text.as_bytes()));
        assert_eq!(scanner.bytes == text.len() as u64, is_once);
    }
}

#[test]
fn what_cannot_be_inflated_is_never_said_to_lack_the_phrase() {
    let text = format!("{ADDRESS} {}", (0..2000).map(|number| format!("{number} ")).collect::<String>());
    let (mut zlib, mut raw) =
        (ZlibEncoder::new(Vec::new(), Compression::fast()), DeflateEncoder::new(Vec::new(), Compression::fast()));
    zlib.write_all(text.as_bytes()).unwrap();
    raw.write_all(text.as_bytes()).unwrap();
    let packed = gzip(text.as_bytes());
    let (zlib, unread) = (zlib.finish().unwrap(), Err(Undecodable));
    let cases = [
        (zlib.clone(), "", Ok(true), Ok(false)),
        (zlib[..zlib.len() - 100].to_vec(), "", Ok(true), unread),
        (zlib, "Deflate", Ok(true), Ok(false)),
        (text.clone().into_bytes(), "UTF-8", Ok(true), Ok(false)),
        (text.clone().into_bytes(), "br", Ok(true), unread),
        (BASE64_STANDARD.encode(&text).into_bytes(), "base64", Ok(true), unread),
        (format!(r#"{{"data":"{}"}}"#, BASE64_STANDARD.encode(&packed)).into_bytes(), "", unread, unread),
        ([b"\x28\xb5\x2f\xfd", &packed[10..]].concat(), "", unread, unread),
        (gzip(&packed), "gzip", unread, unread),
        (gzip(&packed[10..]), "br", unread, unread),
        (raw.finish().unwrap(), "deflate", Ok(true), Ok(false)),
        (text.into_bytes(), "gzip", Ok(true), Ok(false)),
        (packed[..packed.len() - 100].to_vec(), "gzip", Ok(true), Err(Undecodable)),
        (gzip(&packed), "gzip, gzip", Err(Undecodable), Err(Undecodable)),
        (packed[10..].to_vec(), "br", Err(Undecodable), Err(Undecodable)),
    ];
    for (body, encoding, present, absent) in cases {
        assert_eq!((search(ADDRESS, &body, "", encoding), search("absent", &body, "", encoding)), (present, absent));
    }
    let zeros = |length: u64| search("absent", &gzip(&vec![0; length as usize]), "", "");
    assert_eq!((zeros(LIMIT), zeros(LIMIT + 1)), (Ok(false), Err(Undecodable)));
}

#[test]
fn a_phrase_is_found_across_the_edge_of_a_window() {
    for start in [(1 << 20) - (64 << 10) - 7, (1 << 20) - 7, (1 << 20) + 1] {
        let body = ["~".repeat(start).as_str(), r"jane\u0040example.com"].concat().into_bytes();
        for body in [gzip(&body), body] {
            assert_eq!(search("jane@example.com", &body, "", ""), Ok(true));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_phrase_is_found_under_any_layers_of_escapes(
        phrase in r#"[a-f0-9u@%\\/" +üЖ😀\n]{1,12}"#,
        layers in proptest::collection::vec((any::<bool>(), any::<bool>()), 0..=4),
    ) {
        let text = layers.into_iter().fold(format!("<{phrase}>"), |text, (is_json, escapes_all)| {
            let escape = |character: char| match is_json {
                _ if character.is_ascii_alphanumeric() && !escapes_all => character.to_string(),
                true => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
                false => character.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
            };
            text.chars().map(escape).collect()
        });
        prop_assert_eq!(search(&phrase, text.as_bytes(), "", ""), Ok(true));
    }
}
