//! Bodies that are forms, which filters and templates see as JSON. An input is a content type, a newline and a body.

use hookledger_providers::{FORM_TYPE, json_text, text_at};
use serde_json::Value;

use crate::{Seeds, first_line};

const MULTIPART: &str = "multipart/form-data; boundary=\"a;b\"";

fn multipart(text: &str) -> String {
    format!("--a;b\r\nContent-Disposition: form-data; name=\"field\"\r\n\r\n{text}\r\n--a;b--\r\n")
}

pub fn seeds() -> Seeds {
    let file = multipart("bytes").replace("name=", "filename=\"a.txt\"; name=");
    let forms =
        [(FORM_TYPE, "a=1&a=%22+&b"), (FORM_TYPE, "payload=%7B%7D"), (MULTIPART, &multipart("é")), (MULTIPART, &file)];
    forms.map(|(content_type, body)| format!("{content_type}\n{body}").into()).into()
}

fn field(content_type: &str, body: &str) -> Option<String> {
    text_at(&json_text(Some(content_type), None, body.as_bytes(), 0).unwrap(), "/field")
}

pub fn check(input: &[u8]) {
    let (content_type, body) = first_line(input);
    let read = json_text(str::from_utf8(content_type).ok(), None, body, 0).unwrap();
    // It is the body still, or the sender's own `payload`, or an object that we wrote.
    let is_ours = !body.ends_with(&read) && !String::from_utf8_lossy(body).contains("payload");
    assert!(!is_ours || serde_json::from_slice::<Value>(&read).unwrap().is_object());

    let Some(text) = str::from_utf8(body).ok().filter(|text| !text.is_empty() && !text.contains("--a;b")) else {
        return;
    };
    let encoded: String = text.bytes().map(|byte| format!("%{byte:02x}")).collect();
    assert_eq!(field(FORM_TYPE, &format!("field={encoded}")).as_deref(), Some(text));
    assert_eq!(field(MULTIPART, &multipart(text)).as_deref(), Some(text));
}
