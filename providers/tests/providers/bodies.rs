use std::io::Read;

use flate2::Compression;
use flate2::read::{DeflateEncoder, ZlibEncoder};
use hookledger_providers::*;

use crate::support::*;

fn text(content_type: Option<&str>, encoding: Option<&str>, body: impl AsRef<[u8]>) -> String {
    String::from_utf8(json_text(content_type, encoding, body.as_ref(), MAX_INFLATED).unwrap().into_owned()).unwrap()
}

#[test]
fn compressed_bodies_are_inflated() {
    let body = "\u{feff}{\"a\":1}".as_bytes();
    let (mut zlib, mut raw) = (Vec::new(), Vec::new());
    ZlibEncoder::new(body, Compression::fast()).read_to_end(&mut zlib).unwrap();
    DeflateEncoder::new(body, Compression::fast()).read_to_end(&mut raw).unwrap();
    let two_members = [gzip(&body[..5]), gzip(&body[5..])].concat();
    for (encoding, bytes) in [("GZip", gzip(body)), ("x-gzip", two_members), ("deflate", zlib), ("deflate", raw)] {
        assert_eq!(text(None, Some(encoding), bytes), r#"{"a":1}"#);
    }
}

#[test]
fn a_compressed_body_is_verified_as_it_came_and_inflated_under_the_cap() {
    let case = |size: usize| {
        Case::new("github", gzip(format!("{:size$}", r#"{"action":"a"}"#))).header("content-encoding", "gzip")
    };
    assert_eq!(case(MAX_INFLATED).signed().delivery().action.as_deref(), Some("a"));
    assert_eq!(case(MAX_INFLATED + 1).signed().refusal(), Some(Refusal::InflatedTooLarge));
    assert_eq!(case(MAX_INFLATED + 1).refusal(), Some(Refusal::MissingSignature));
}

#[test]
fn a_body_that_does_not_inflate_is_still_a_delivery() {
    let cut = &gzip(r#"{"action":"a"}"#)[..15];
    for encoding in ["gzip", "deflate", "br"] {
        let case = |provider| Case::new(provider, cut).header("content-encoding", encoding).signed();
        assert_eq!(case("github").delivery().action, None);
        assert_eq!(case("custom").refusal(), Some(Refusal::NotJson));
    }
}

#[test]
fn forms_become_json() {
    for (form, expected) in [
        ("x=1&payload=%7B%22a%22%3A+1%7D\r\n", r#"{"a": 1}"#),
        ("a=%22x%22+y&b=1&b=2&c&d=caf%E9", r#"{"a":"\"x\" y","b":["1","2"],"c":"","d":"café"}"#),
        ("payload=hello", r#"{"payload":"hello"}"#),
        (r#"{"title":"&payload=%7B%7D&"}"#, r#"{"title":"&payload=%7B%7D&"}"#),
        ("", ""),
    ] {
        assert_eq!(text(Some(FORM), None, form), expected);
    }
    assert_eq!(text(Some("text/plain"), None, "a=1"), "a=1");
    assert!(text(Some(FORM), None, "a=1&".repeat(MAX_FORM_FIELDS)).starts_with('{'));
    assert!(text(Some(FORM), None, "a=1&".repeat(MAX_FORM_FIELDS + 1)).starts_with("a=1&"));
}

#[test]
fn a_multipart_form_is_its_fields_and_nothing_else_passes_for_one() {
    let read = |body: &str| {
        let text = json_text(Some("Multipart/Form-Data; Boundary=\"a;b\""), None, body.as_bytes(), MAX_INFLATED);
        String::from_utf8(text.unwrap().into_owned()).unwrap()
    };
    let part = |rest: &str, text: &str| format!("--a;b\r\nContent-Disposition: form-data; {rest}\r\n\r\n{text}\r\n");
    let parts = [part("name=\"to\"", "ann"), part("NAME=to", ""), part("filename=\"x; name=y\"; name=\"upload\"", "?")];
    let form = parts.concat() + "--a;b--\r\n";
    for form in [&form, &form.replace('\r', "")] {
        assert_eq!(read(form), r#"{"to":["ann",""],"upload":"x; name=y"}"#);
    }
    assert_eq!(read(&(part("name=text", "\r\none\r\n\r\n--two") + "--a;b--")), r#"{"text":"\r\none\r\n\r\n--two"}"#);
    let of = |fields: usize| parts[0].repeat(fields) + "--a;b--";
    assert!(read(&of(hookledger_providers::MAX_FORM_FIELDS)).starts_with('{'));
    for other in [parts.concat(), format!("text\r\n{form}"), of(hookledger_providers::MAX_FORM_FIELDS + 1)] {
        assert_eq!(read(&other), other);
    }
}
