use hookledger_routing::EvalError::*;
use hookledger_routing::limits::*;
use proptest::prelude::*;
use serde_json::json;

use crate::support::*;

const BODY: &str = r#"{"amount":1500,"rate":0.5,"id":9007199254740993,"huge":18446744073709551615,"none":null,
    "pr":{"title":"Fix \"it\"","draft":false,"labels":[{"name":"bug"},{"name":"ui"}]},"at":"2030-01-01T00:00:00Z"}"#;

fn refusal(condition: &str) -> Option<String> {
    rule(json!({"when": condition})).err().map(|error| error.to_string())
}

#[test]
fn conditions_read_the_body_the_headers_and_the_facts() {
    for condition in [
        "source == 'forge' && provider == 'github' && event == 'push' && action == 'opened'",
        "headers['x-team'].lowerAscii() == 'blue' && headers.via == 'a, b' && !('x-absent' in headers)",
        "body.amount > 1000 && body.amount < 1500.5 && body.rate < 1 && body.none == null",
        "body.id == 9007199254740993 && body.id != 9007199254740992 && body.huge == 18446744073709551615u",
        "!body.pr.draft && body['pr']['title'] == 'Fix \"it\"' && size(body.pr) == 3",
        "body.pr.labels.exists(label, label.name == 'ui') && body.pr.labels[0].name == 'bug'",
        "body.pr.labels.map(body, body.name).filter(name, name != 'ui') == ['bug']",
        "has(body.pr.labels) && !has(body.pr.absent) && !(has(body.absent) && body.absent.x)",
        "body.?absent.?x.orValue(7) == 7 && body.?pr.title.orValue('') != ''",
        "body.?data.?object.?amount.orValue(0) < 10000 && body.?amount.hasValue()",
        "'amount' in body && body[body.pr.draft ? 'rate' : 'amount'] == 1500",
        "body.pr.title.matches('^Fix') && !matches(body.pr.title, '^fix') && type(body.pr.title) == string",
        "timestamp(body.at) > timestamp('2029-01-01T00:00:00Z') + duration('1h')",
    ] {
        assert_eq!(Delivery::of(BODY).when(condition), Ok(true), "{condition}");
        assert_eq!(Delivery::of(BODY).when(&format!("!({condition})")), Ok(false), "{condition}");
    }
}

#[test]
fn a_body_that_is_not_json_is_text_without_fields() {
    for body in ["", "disk full", "[1,", "{", "null", "[1]"] {
        assert_eq!(Delivery::of(body).when("has(body.a)"), Ok(false), "{body}");
    }
    assert_eq!(Delivery::of("disk full").when("body.endsWith('full')"), Ok(true));
}

#[test]
fn a_failure_has_its_kind() {
    for (condition, expected) in [
        ("body.absent == 1", ConditionMissingField),
        ("body.pr.labels[5] == 1", ConditionMissingField),
        ("body.amount", ConditionNotBoolean),
        ("body.amount / 0 == 1", ConditionFailed),
        ("body.amount.matches('1')", ConditionFailed),
        ("body.id * body.id > 0", ConditionFailed),
    ] {
        assert_eq!(Delivery::of(BODY).when(condition), Err(expected), "{condition}");
    }
}

#[test]
fn a_bad_condition_is_refused_with_its_cause() {
    for (condition, expected) in [
        ("body.a ==", "when: line 1, column 10: Syntax error"),
        ("", "when: line 1"),
        ("payload.a", "when: unknown variable `payload`"),
        ("[1].all(x, true) && x", "when: unknown variable `x`"),
        ("body.a.includes('b')", "when: unknown function `includes`"),
        ("body.a.matches('(')", "when: pattern `(`: unclosed group"),
        ("body.a.matches(body.b)", "when: the pattern of `matches` must be"),
        (&[r"source.matches(r'\w{20}')"; 5].join("||"), "when: the patterns compile to more"),
    ] {
        let message = refusal(condition).unwrap();
        assert!(message.starts_with(expected), "{message}");
    }
    assert_eq!(refusal(&format!("{:MAX_CONDITION_BYTES$}", "true")), None);
    assert!(refusal(&format!("{:MAX_CONDITION_BYTES$} ", "true")).is_some());
    let alternatives: Vec<_> = (0..100).map(|number| format!("body.a.b == {number}")).collect();
    assert_eq!(refusal(&alternatives.join(" || ")), None);
}

#[test]
fn work_and_growth_are_bounded() {
    let list = |length| Delivery::of(json!({"list": vec![1; length], "text": "a".repeat(100_000)}).to_string());
    let longest = MAX_CONDITION_ITERATIONS as usize;
    assert_eq!(list(longest).when("body.list.all(n, n == 1)"), Ok(true));
    assert_eq!(list(longest + 1).when("body.list.all(n, n == 1) || true"), Err(ConditionTooCostly));
    for condition in [
        format!("size([body.text]{}) > 0 || true", ".map(s, s + s + s + s)".repeat(10)),
        format!("size([1]{}) > 0", ".map(s, [s, s, s, s, s, s, s, s])".repeat(10)),
        format!("size(body.list.map(n, [{}])) > 0", "[],".repeat(1000)),
        "body.list.all(n, !body.text.contains('b'))".to_owned(),
        "body.list.all(n, {'a': 1}[body.text] == 1)".to_owned(),
        "body.text.matches('b{9000}')".to_owned(),
    ] {
        assert_eq!(list(5000).when(&condition), Err(ConditionTooCostly), "{condition}");
    }
}

#[test]
fn only_what_is_read_counts_against_the_payload_limits() {
    on_a_small_stack(|| {
        let deep = |depth: usize| Delivery::of(format!(r#"{{"b":1,"a":{}}}"#, nest(r#"{"a":"#, "1", "}", depth - 1)));
        assert_eq!(deep(MAX_JSON_DEPTH).when("[body] == [body]"), Ok(true));
        assert_eq!(deep(MAX_JSON_DEPTH + 1).when("[body] == [body]"), Err(PayloadTooComplex));
        assert_eq!(deep(100_000).when("has(body.a) && body.b == 1"), Ok(true));
    });
    let wide = |values: usize| Delivery::of(json!({"a": vec![0; values - 1]}).to_string());
    assert_eq!(wide(MAX_JSON_VALUES).when("size(body.a) > 0"), Ok(true));
    assert_eq!(wide(MAX_JSON_VALUES + 1).when("size(body.a) > 0"), Err(PayloadTooComplex));
    assert_eq!(wide(MAX_JSON_VALUES + 1).when("has(body.a)"), Ok(true));
}

#[test]
fn no_shape_of_nesting_overflows_the_stack() {
    let shapes = [
        ("[", "1", "]"),
        ("{1:", "1", "}"),
        ("size(", "''", ")"),
        ("body[", "1", "]"),
        ("!(", "true", ")"),
        ("false?1:", "1", ""),
        ("1+", "1", ""),
        ("1<", "1", ""),
        ("", "body", ".a"),
        ("", "body", "[0]"),
        ("", "[1]", ".map(x,[[[x]]])"),
        ("[1].all(x,", "true", ")"),
        ("false||true&&1<1+1*-(", "1", ")"),
        ("(", "1", "+1+1+1+1+1+1+1)"),
        ("(", "", ""),
    ];
    on_a_small_stack(move || {
        let delivery = Delivery::of("{}");
        for (open, middle, close) in shapes {
            let most = (MAX_CONDITION_BYTES - middle.len()) / (open.len() + close.len());
            assert!(refusal(&nest(open, middle, close, most)).is_some(), "{open}{close}");
            let accepted = (1..40).map_while(|depth| rule(json!({"when": nest(open, middle, close, depth)})).ok());
            let runs = accepted.map(|rule| rule.matches(&delivery.facts, &delivery.content())).collect::<Vec<_>>();
            assert_eq!(runs.is_empty(), middle.is_empty(), "{open}{close}");
        }
        let brackets = |depth| refusal(&nest("[", "true", "]", depth)).is_none();
        assert!(refusal(&nest("(", "true", ")", 2000)).is_none());
        assert!(brackets(MAX_CONDITION_NESTING.into()) && !brackets(usize::from(MAX_CONDITION_NESTING) + 1));
    });
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_is_refused_in_one_line_or_runs(text in r#"(body|\.pr|has\(|\.all\(x,|\.matches\(|[-()\[\]{}.,:?!+1'"\\é\n]|&&|==){1,10}"#) {
        let delivery = Delivery::of(BODY);
        match rule(json!({"when": text})) {
            Ok(rule) => prop_assert_ne!(rule.matches(&delivery.facts, &delivery.content()), Err(ConditionTooCostly)),
            Err(error) => prop_assert!(error.to_string().starts_with("when: ") && !error.to_string().contains('\n')),
        }
    }
}
