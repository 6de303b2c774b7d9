use hookledger_routing::EvalError::*;
use hookledger_routing::Template;
use hookledger_routing::limits::*;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

const BODY: &str = r#"{"s":"a\"b","empty":"","n":9007199254740993,"vast":1234567890123456789012345678901234567890123,
    "f":0.5,"yes":true,"none":null,"list":[{"id":1},{"id":2}],"o":{"z":1.10,"a":"x"},"lone":"\ud83c"}"#;

#[test]
fn holes_are_filled_by_where_they_stand() {
    for (template, expected) in [
        (r#"{"text": {{ body.s }}}"#, r#"{"text": "a\"b"}"#),
        (r#"{"q\"": "\\{{ body.s }}\"", {{ body.s }}: 1}"#, r#"{"q\"": "\\a\"b\"", "a\"b": 1}"#),
        (
            r#"[{{ body.empty }},{{ body.none }},{{ body.a.b }},"{{ body.none }}{{ body.a.b }}"]"#,
            r#"["",null,null,""]"#,
        ),
        (
            r#"[{{ body.n }},"{{ body.n + 1 }}",{{ body.f }},"{{ body.yes }}"]"#,
            r#"[9007199254740993,"9007199254740994",0.5,"true"]"#,
        ),
        ("{{ [body.vast] }}", "[1234567890123456789012345678901234567890123]"),
        (r#"[{{ body.o }},"{{ body.o }}"]"#, r#"[{"z":1.10,"a":"x"},"{\"z\":1.10,\"a\":\"x\"}"]"#),
        (r#"[{{ body.s | tojson }},{{ body.s | safe }},"{{ body.s | tojson }}"]"#, r#"["a\"b","a\"b","\"a\\\"b\""]"#),
        ("{{ {'ids': body.list | map(attribute='id'), 'last': body.list[-1].id} }}", r#"{"ids":[1,2],"last":2}"#),
        ("[{% for k, v in body.o | items %}{{ k }}{% if not loop.last %},{% endif %}{% endfor %}]", r#"["z","a"]"#),
        (
            r#"{% set t %}"{{ body.s }}{% endset %}[{{ t }},"{% filter upper %}{{ t }}{% endfilter %}"]"#,
            r#"["\"a\"b","\"A\"B"]"#,
        ),
        (
            "{% if body.yes %}{% set x = 1 %}{% endif %}{{ [x, body.absent | default('d'), body.lone] }}",
            "[1,\"d\",\"\u{fffd}\"]",
        ),
        (
            "\u{feff}{{ [id, source, provider, event, action, headers['x-team']] }}",
            r#"["id-1","forge","github","push","opened","Blue"]"#,
        ),
    ] {
        assert_eq!(Delivery::of(BODY).render(template).as_deref(), Ok(expected), "{template}");
    }
}

#[test]
fn a_body_that_is_not_json_is_a_string() {
    for body in
        ["", "disk \"full\"\n", r#"{"a":1},"admin":true"#, r#"1,"admin":true"#, r#"[1],"admin":[1]"#, r#"{"a":1,"#]
    {
        let output = Delivery::of(body).render(r#"{"raw": {{ body }}, "in": {{ [body] }}}"#).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&output).unwrap(), json!({"raw": body, "in": [body]}));
    }
}

#[test]
fn a_failure_has_its_kind() {
    for (template, expected) in [
        ("New: {{ body.s }}", TemplateNotJson),
        (r#"["\{{ body.s }}"]"#, TemplateNotJson),
        ("{% if false %}1{% endif %}", TemplateNotJson),
        ("{{ body.s + 1 }}", TemplateFailed),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", TemplateTooCostly),
        ("{{ (body.s * 30000000) | length }}", TemplateTooCostly),
        ("{% set a, b = [1] * 99999999 %}", TemplateTooCostly),
        ("{% set s = body.s * 99999 %}{% for _ in range(200) if s[0] %}{% endfor %}", TemplateTooCostly),
        (&format!("{{% set s = [1] %}}{}1", "{% set s = s + s %}".repeat(24)), TemplateTooCostly),
        (&format!("{{% set s = body.s %}}{}1", "{% set s = s ~ s %}".repeat(60)), TemplateTooCostly),
        (&format!("{{% set s = body.s %}}{}{{{{ s }}}}", "{% set s = [s, s] %}".repeat(60)), TemplateTooLarge),
    ] {
        assert_eq!(Delivery::of(BODY).render(template), Err(expected), "{template}");
    }
}

#[test]
fn a_list_that_shares_its_items_is_paid_for_before_it_is_used() {
    let doubled = "{% set s = [body.s * 100000] %}{% set t = [body.s * 100000] %}".to_owned()
        + &"{% set s = [s, s] %}{% set t = t, t %}".repeat(40);
    for expression in [
        "s ~ 1",
        "(s or 1) ~ 1",
        "{'a': s} | string",
        "[1] | map('default', s) | list",
        "[s, t] | sort",
        "s == t",
        "1 < s < t",
        "s in 'text'",
        "'text' is startingwith s",
        "{s: 1, t: 2}",
        "([body.s * 9999] * 9999999) ~ 1",
    ] {
        let template = format!("{doubled}{{{{ {expression} }}}}");
        assert_eq!(Delivery::of(BODY).render(&template), Err(TemplateTooCostly), "{expression}");
    }
}

#[test]
fn metering_leaves_the_meaning_of_expressions_alone() {
    let plain = minijinja::Environment::new();
    let delivery = Delivery::of(BODY);
    for expression in [
        "'é' ~ (a + 1) * 2 ~ (a if a > 5 else b[0]) ~ -a",
        "((a) + 1) | string | replace('4', b[1] | string) | length",
        "((b)[1:] + [a]) | reverse | join(c.k ~ '-')",
        "(1 if a not in b and not a is eq b[0] and 1 < a <= a * a else 0) ~ c['k'][:a - 2]",
        "dict(c, **{c.k: (a, a)}) | items | list | length - b | sum // a ** 2",
        "(b | first if a is odd) ~ range(*b) | list ~ c.absent | default(a or 1)",
    ] {
        let template = format!("{{% set a, b, c = 3, [1, 2], {{'k': 'vé'}} %}}\"{{{{- {expression} -}}}}\"");
        assert_eq!(delivery.render(&template), Ok(plain.render_str(&template, ()).unwrap()), "{expression}");
    }
}

#[test]
fn output_and_reading_are_bounded() {
    for body in [|text: String| json!(&text[2..]), |text: String| json!([&text[4..]])] {
        let render =
            |bytes| Delivery::of(body("a".repeat(bytes)).to_string()).render("{{ body }}").map(|text| text.len());
        assert_eq!(render(MAX_OUTPUT_BYTES), Ok(MAX_OUTPUT_BYTES));
        assert_eq!(render(MAX_OUTPUT_BYTES + 1), Err(TemplateTooLarge));
    }
    let long_key = Delivery::of(json!({"k".repeat(MAX_JSON_WORK / 256): 1}).to_string());
    let look_up = |times| long_key.render(&format!("{{% for _ in range({times}) if body.a %}}{{% endfor %}}1"));
    assert_eq!((look_up(250), look_up(256)), (Ok("1".to_owned()), Err(PayloadTooComplex)));
}

#[test]
fn a_bad_template_is_refused_with_its_cause() {
    for (template, expected) in [
        ("\n{{ body. }}", "template: line 2: "),
        (" ", "template: it is empty"),
        ("{{ payload.a }}", "template: unknown variable `payload`"),
        ("{{ namespace() }}", "template: unknown variable `namespace`"),
        ("{{ body | uper }}", "template: unknown filter `uper`"),
        ("{% include 'x' %}", "template: line 1: unknown statement"),
        ("{% macro m() %}{% endmacro %}", "template: line 1: unknown statement"),
        ("{% for a in body recursive %}{% endfor %}", "template: recursive loops"),
        ("{% for a in body %}{{ loop.changed(loop) }}{% endfor %}", "template: `loop.changed`"),
    ] {
        let message = Template::compile(template).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn the_largest_template_of_each_shape_fits_the_stack() {
    type Shape = fn(usize) -> String;
    let shapes: [(Shape, usize); 11] = [
        (|count| format!("{{{{ {} }}}}", nest("1 ~ [", "id", "]", count)), MAX_TEMPLATE_NESTING),
        (|count| "1".repeat(count), MAX_TEMPLATE_BYTES),
        (|count| format!("{{{{ {} }}}}", nest("[", "1", "]", count)), MAX_TEMPLATE_NESTING),
        (|count| nest("{% for a in [1] %}", "1", "{% endfor %}", count), MAX_TEMPLATE_NESTING - 1),
        (|count| format!("{{{{ {}body.f }}}}", "-".repeat(count)), MAX_TAG_TOKENS - 3),
        (|count| format!("{{{{ {}id }}}}", "not ".repeat(count)), MAX_TAG_TOKENS - 1),
        (|count| format!("{{{{ id{} }}}}", "~id".repeat(count)), MAX_TAG_TOKENS / 2 - 1),
        (|count| format!("{{{{ id{} }}}}", "|list".repeat(count)), MAX_TAG_TOKENS / 2 - 1),
        (|count| format!("{{% if 0 %}}{}{{% endif %}}1", "{% elif 0 %}".repeat(count)), MAX_TEMPLATE_BRANCHES),
        (
            |count| {
                format!(
                    "{}{{{{ (id ~ 1, id == id) | length }}}}",
                    format!("{{% set id = {} %}}", nest("[", "id", "]", 16)).repeat(count)
                )
            },
            MAX_STATEMENT_TOKENS / 36,
        ),
        (
            |count| "{% set a = 1 %}".repeat(count) + "{% for _ in range(20000) %}{% set id = [id] %}{% endfor %}1",
            (MAX_STATEMENT_TOKENS - 14) / 4,
        ),
    ];
    on_a_small_stack(move || {
        for (index, (shape, most)) in shapes.into_iter().enumerate() {
            assert!(Delivery::of(BODY).render(&shape(most)).is_ok(), "shape {index}");
            assert!(Template::compile(&shape(most + 1)).is_err(), "shape {index}");
        }
        // Metering adds brackets to these, which may meet the engine's own limit first.
        for link in ["[:]", "[0]", " * 1", "|default(1)|list"] {
            let chains = (1..MAX_TAG_TOKENS).map(|count| format!("{{{{ id{} }}}}", link.repeat(count)));
            assert!(
                (8..MAX_TAG_TOKENS / 2).contains(&chains.take_while(|chain| Template::compile(chain).is_ok()).count())
            );
        }
        let deepest = Delivery::of(nest("[", "1", "]", MAX_JSON_DEPTH));
        assert_eq!(deepest.render("{{ body == body[0] }}").as_deref(), Ok("false"));
    });
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_text_arrives_intact(text in r#"([\x00-\x1f"\\{}%,:é🎉\u{2028}]|\PC){0,20}"#) {
        let delivery = Delivery::of(json!({"title": text}).to_string());
        let output = delivery.render(r#"{"a": {{ body.title }}, "b": "New: {{ body.title }}", "c": {{ [body] }}}"#).unwrap();
        let expected = json!({"a": text, "b": format!("New: {text}"), "c": [{"title": text}]});
        prop_assert_eq!(serde_json::from_str::<Value>(&output).unwrap(), expected);
    }
}
