use hookledger_routing::limits::*;
use hookledger_routing::*;
use serde_json::json;

use crate::support::*;

const PUSH: &str =
    r#"{"ref":"refs/heads/release/1.2","repository":{"full_name":"Acme/Web"},"sender":{"login":"a[bot]"}}"#;

#[test]
fn patterns_are_plain_glob_or_regex_in_any_case() {
    for (pattern, matching, other) in [
        ("invoice.paid", "Invoice.PAID", "invoice_paid"),
        ("main", "MAIN", "main2"),
        ("ΟΔΟΣ-É", "οδος-é", "οδος-e"),
        ("dependabot[bot]", "Dependabot[bot]", "dependabotb"),
        ("acme/*", "ACME/a/b\nc", "x/acme/a"),
        ("v?.é*", "V1.É", "v10.é"),
        (r"a\*", r"a\b", "a*"),
        (r"/^v\d+$/", "V12", "v12x"),
        ("/fix|feat/i", "a-FIX", "chore"),
        ("/deploy", "/Deploy", "deploy"),
    ] {
        let patterns = Patterns::compile(&[pattern.to_owned()]).unwrap();
        assert!(patterns.matches(matching) && !patterns.matches(other), "{pattern}");
    }
}

#[test]
fn keys_are_anded_and_lists_ored_and_screening_agrees() {
    let push = Delivery::of(PUSH);
    for (route, screened, expected) in [
        (json!({}), Some(true), true),
        (json!({"match": {"source": ["x", "forge"], "event": ["push"], "action": ["open*"]}}), Some(true), true),
        (json!({"match": {"event": ["issues"], "repo": ["acme/web"]}, "when": "body.absent"}), Some(false), false),
        (json!({"match": {"repo": ["acme/web"], "actor": ["a[bot]"], "branch": ["release/*"]}}), None, true),
        (json!({"match": {"repo": ["acme/web"], "branch": ["main"]}, "when": "body.absent"}), None, false),
        (json!({"match": {"repo": ["*"]}, "exclude": {"event": ["x", "push"]}}), Some(false), false),
        (json!({"exclude": {"event": ["issues"], "repo": ["acme/web"]}}), Some(true), true),
        (json!({"exclude": {"event": ["push"], "repo": ["other"]}}), None, true),
        (json!({"exclude": {"event": ["push"], "repo": ["acme/web"]}}), None, false),
        (json!({"when": "false"}), None, false),
    ] {
        assert_eq!(rule(route.clone()).unwrap().screen(&push.facts), screened, "{route}");
        assert_eq!(push.verdict(route.clone()), Ok(expected), "{route}");
    }
}

#[test]
fn an_absent_field_matches_nothing() {
    for body in ["{}", "", "text", "[1]", r#"{"repository":null,"sender":"x","ref":{}}"#] {
        let mut delivery = Delivery::of(body);
        delivery.facts.action = None;
        assert!(["repo", "actor", "branch", "action"].iter().all(|key| !delivery.has(key, "*")), "{body}");
    }
}

#[test]
fn fields_are_read_from_awkward_payloads() {
    let deep = format!(r#"{{"a":{},"ref":"é"}}"#, nest("[", "", "]", 100_000));
    let bodies: [&[u8]; 5] = [
        br#"{"\ud83c":"\ud83c\u0000","n":1e999,"r\u0065f":"refs\/heads\/\u00e9"}"#,
        b" {\"ref\" : \"\xE9\"}\r\n",
        br#"{"ref":"\u00e9","commits":[{"cut"#,
        br#"{"ref":"first","ref":"\u00e9"}"#,
        deep.as_bytes(),
    ];
    for body in bodies {
        assert_eq!(Delivery::of(body).key("branch").as_deref(), Some("é"));
    }
}

#[test]
fn each_event_has_its_branch() {
    for (event, body, expected) in [
        ("push", json!({"ref": "refs/tags/v1"}), Some("refs/tags/v1")),
        ("delete", json!({"ref": "b"}), Some("b")),
        ("pull_request_review", json!({"pull_request": {"head": {"ref": "b"}, "base": {"ref": "a"}}}), Some("b")),
        ("workflow_run", json!({"workflow_run": {"head_branch": "b"}}), Some("b")),
        ("workflow_job", json!({"workflow_job": {"head_branch": "b"}}), Some("b")),
        ("check_suite", json!({"check_suite": {"head_branch": "b"}}), Some("b")),
        ("deployment_status", json!({"deployment": {"ref": "b"}}), Some("b")),
        ("code_scanning_alert", json!({"ref": "", "alert": {"instances": [{"ref": "refs/heads/b"}]}}), Some("b")),
        ("issues", json!({"ref": "b"}), None),
    ] {
        assert_eq!(Delivery::new("github", event, body.to_string()).key("branch").as_deref(), expected, "{event}");
    }
    assert!(Delivery::new("custom", "custom", r#"{"repo":"a/b"}"#).has("repo", "a/b"));
}

#[test]
fn a_keyword_is_found_anywhere_and_through_escapes() {
    let delivery =
        Delivery::of(r#"{"m":"Fix [skip ci] \u003cb\u003e Zo\u00cb \"q\" a\/b \ud83c\udf89 \ud83c\u0041 C:\\new"}"#);
    for keyword in
        ["fix", "[SKIP CI]", "<b>", "zoë", "\"q\"", "a/b", "🎉", "\u{fffd}a", r"c:\new", "fix*ci", r"/\bzo\w/"]
    {
        assert!(delivery.has("keyword", keyword), "{keyword}");
    }
    assert!(!delivery.has("keyword", "[skip cd]"));
    assert!(Delivery::of(b"caf\xE9 \\u12 \\").has("keyword", "CAFÉ \\u12 \\"));
}

#[test]
fn gitea_is_read_in_githubs_shape() {
    let body = r#"{"compare_url":"u","sender":null,"pusher":{"login":"p"}}"#;
    let push = Delivery::new("gitea", "push", body);
    assert!(push.has("actor", "p") && !Delivery::of(body).has("actor", "p"));
    assert_eq!(push.when("body.compare == 'u'"), Ok(true));
    assert!(Delivery::new("gitea", "push", r#"{"sender":{"login":"s"},"pusher":{"login":"p"}}"#).has("actor", "s"));

    let comment = Delivery::new("gitea", "pull_request_comment", r#"{"issue":{"number":3},"comment":{"line":9}}"#);
    assert!(comment.has("event", "pull_request_review_comment") && comment.has("event", "pull_request_comment"));
    let rendered = comment.render("[{{ event }},{{ body.pull_request.number }},{{ body.comment.position }}]");
    assert_eq!(rendered.unwrap(), r#"["pull_request_review_comment",3,9]"#);

    let on_commit = Delivery::new("gitea", "commit_comment", r#"{"comment":{},"commit_id":"c"}"#);
    assert_eq!(on_commit.render("{{ body }}").unwrap(), r#"{"comment":{"commit_id":"c"},"commit_id":"c"}"#);
}

#[test]
fn only_a_plain_pattern_names_a_source() {
    let names = |pattern: &str| rule(json!({"match": {"source": ["x", pattern]}})).unwrap().names_source("nas");
    assert_eq!(["NAS", "*", "nas*", "/nas/", "nas2"].map(names), [true, false, false, false, false]);
    assert!(!rule(json!({"exclude": {"source": ["nas"]}})).unwrap().names_source("nas"));
}

#[test]
fn a_bad_filter_is_refused_with_its_key_pattern_and_cause() {
    for (route, expected) in [
        (json!({"match": {"repo": ["a", "/(/"]}}), "match.repo: pattern `/(/`: unclosed group"),
        (json!({"exclude": {"event": []}}), "exclude.event: the list is empty"),
        (json!({"match": {"event": ["//"]}}), "match.event: pattern `//`: it is empty"),
        (json!({"match": {"a\n\u{1b}": ["x"]}}), r"match.a\n\u{1b}: unknown key; the keys are source, event"),
        (json!({"match": {"keyword": [r"/\w{999}/"]}}), r"match.keyword: pattern `/\w{999}/`: with it the patterns"),
    ] {
        let message = rule(route).unwrap_err().to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn pattern_limits_hold_at_their_edges() {
    let compiles = |count, bytes| Patterns::compile(&vec!["a".repeat(bytes); count]).is_ok();
    assert!(compiles(MAX_PATTERNS, MAX_PATTERN_BYTES));
    assert!(!compiles(MAX_PATTERNS + 1, 1) && !compiles(1, MAX_PATTERN_BYTES + 1));
    on_a_small_stack(|| {
        let compiled =
            (1..250).filter(|depth| Patterns::compile(&[format!("/{}/", nest("(a", "", ")+", *depth))]).is_ok());
        assert!((5..40).contains(&compiled.count()));
    });
    let search = |bytes| Delivery::of("b".repeat(bytes)).verdict(json!({"match": {"keyword": ["/a{4096}/"]}}));
    assert_eq!(search(MAX_SEARCH_STEPS / 4096), Ok(false));
    assert_eq!(search(MAX_SEARCH_STEPS / 4096 + 1), Err(EvalError::PatternTooCostly));
}

#[test]
fn an_order_key_is_found_in_any_notation() {
    let delivery =
        Delivery::of(r#"{"data":{"customer":"c","a/b":[123456789012345678901234567890],"n":null},"ref":"r"}"#);
    for (order_by, expected) in [
        ("source", Some("forge")),
        ("branch", Some("r")),
        ("/data/customer", Some("c")),
        ("body.data.customer", Some("c")),
        ("data.customer", Some("c")),
        ("/data/a~1b/0", Some("123456789012345678901234567890")),
        ("headers.X-TEAM", Some("Blue")),
        ("headers.absent", None),
        ("repo", None),
        ("data.n", None),
        ("data", None),
    ] {
        assert_eq!(delivery.key(order_by).as_deref(), expected, "{order_by}");
    }
    for refused in
        ["", "keyword", "a..b", "headers.", "a[0]", "/a~b", "{{ body.a }}", &"a".repeat(MAX_PATTERN_BYTES + 1)]
    {
        assert!(OrderKey::compile(refused).is_err(), "{refused}");
    }
}

#[test]
fn compiled_rules_and_content_can_cross_threads() {
    let (delivery, rule) = (Delivery::of(PUSH), rule(json!({"when": "has(body.ref)"})).unwrap());
    let (content, template) = (delivery.content(), Template::compile("{{ id }}").unwrap());
    let work = || (rule.matches(&delivery.facts, &content), template.render(&delivery.facts, &content));
    assert_eq!(std::thread::scope(|scope| scope.spawn(work).join().unwrap()), (Ok(true), Ok(b"\"id-1\"".to_vec())));
}
