//! What new users get wrong, and what they are told.

use std::fs;

use super::process::run;
use crate::support::{Gateway, SECRET};

const SOURCE: &str = "[sources.billing]\nprovider = 'github'\n";
const TARGET: &str = "[targets.app]\nurl = 'https://app.example.com'\n";

#[test]
fn a_mistake_in_the_file_is_told_in_its_terms_and_no_secret_is_repeated() {
    let user = Gateway::embedded("");
    let unexpanded = "3: a variable in a string is not expanded";
    let cases = [
        (SOURCE, "secret = '$SECRET'", unexpanded),
        (SOURCE, "secret = ['hunter2', '${SECRET:-hunter2}']", unexpanded),
        (SOURCE, "secret = 'env:SECRET'", unexpanded),
        (TARGET, "auth.bearer = 'a ${SECRET}'", unexpanded),
        (SOURCE, "secret.env = 'whsec_hunter2'", "3: sources.billing.secret: no variable has that name"),
        (TARGET, "auth = 'Bearer hunter2'", "3: targets.app.auth: expected one of `bearer`"),
        (TARGET, "auth.basic = 'me:hunter2'", "3: targets.app.auth: expected a table"),
        (SOURCE, "enabled = 'false'", "3: sources.billing.enabled: expected true or false, without quotes"),
        (TARGET, "concurrency = '4'", "3: targets.app.concurrency: expected a whole number"),
        (SOURCE, "trusted_proxies = []", "3: sources.billing.trusted_proxies: it belongs at the top"),
        (SOURCE, "retention = '6m'", "may mean minutes or months"),
        (SOURCE, "dedup_window = '6M'", "may mean minutes or months"),
        (TARGET, "[routes.all]\ntargets = 'app'\nwhen = 'a = 1'", "5: routes.all.when: line 1"),
        ("", "[[sources]]\nname = 'billing'", "single brackets: [sources.NAME]"),
        ("", "[[targets.app]]\nkind = 'pull'", "single brackets: [targets.NAME]"),
        ("", "[sources]\nprovider = 'stripe'", "single brackets: [sources.NAME]"),
        ("", "port = 9000", "see `hookledger serve --help`"),
    ];
    for (table, line, cause) in cases {
        user.write_config(&format!("{table}{line}"));
        assert!(!run(&user, &["check"], 1).says(cause).err().contains("hunter2"), "{line}");
    }
    fs::write(user.path("hookledger.toml"), b"\xff\xfe#\0").unwrap();
    run(&user, &["check"], 1).says("hookledger.toml is not UTF-8");

    user.write_config(&format!("{SOURCE}secret = ['$ecret', 'pa$$WORD']\n{TARGET}template = '${{PRICE}}'"));
    run(&user, &["check"], 0);
}

#[test]
fn check_warns_of_a_route_or_a_target_that_nothing_reaches() {
    let user = Gateway::embedded("");
    let warnings = |rest: &str| {
        user.write_config(&format!("{SOURCE}secret.env = 'SECRET'\n{rest}"));
        run(&user, &["check"], 0).err()
    };
    let route = |source| format!("{TARGET}[routes.all]\ntargets = 'app'\nmatch.source = '{source}'\n");
    assert_eq!(warnings(TARGET), "warning: no route in the file sends anything to the target app\n");
    assert!(warnings(&route("biling")).contains("the source biling, which the file does not declare"));
    assert!(warnings(&format!("tenant = 'acme'\n[tenants.acme]\n{}", route("billing"))).contains("another tenant's"));
    for source in ["billing", "bill*", "github", "gitea"] {
        assert_eq!(warnings(&route(source)), "");
    }
    assert_eq!(warnings(&format!("{TARGET}[checkpoints]\nwitness = 'app'")), "");
}

#[test]
fn blanks_round_the_secret_in_a_file_are_not_part_of_it() {
    let mut gateway = Gateway::new(&format!("{SOURCE}secret.file = 'secret'"));
    fs::write(gateway.path("secret"), format!("\u{feff}{SECRET} \r\n  \r\n")).unwrap();
    gateway.start();
    gateway.deliver("billing", "push", "{}");
    run(&gateway, &["send", "github", "--secret-file", "secret", "--ingress", &gateway.ingress.to_string()], 0);
}

#[test]
fn each_dead_end_names_the_way_on() {
    let gateway = Gateway::embedded("").started();
    let (ingress, admin) = (gateway.ingress.to_string(), gateway.admin.to_string());
    run(&gateway, &["rejections"], 0).says("No refused request");
    run(&gateway, &["send", "--ingress", &ingress, "--secret", "wrong"], 1).says("`hookledger rejections` says why");
    run(&gateway, &["rejections"], 0).prints("wrong_signature").prints("the same secret");
    assert_eq!(run(&gateway, &["rejections", "--source", "other", "--json"], 0).out(), "[]\n");

    run(&gateway, &["send", "--ingress", &admin], 1).says("not to the admin address");
    for file in ["hookledger.toml", "./absent.json"] {
        run(&gateway, &["send", file], 2).says("comes after --file");
    }
    run(&gateway, &["show", "evt_1"], 2).says("--external-id");
    run(&gateway, &["status", "--url", &format!("https://{admin}")], 1).says("speaks plain HTTP");
    let of_the_console = run(&gateway, &["status", "--url", &format!("{admin}/console")], 1).err();
    assert_eq!(of_the_console.matches("does not answer as hookledger does").count(), 1, "{of_the_console}");
    run(&gateway, &["serve", "--admin", &admin], 1).says("Another program has that port");
    run(&gateway, &["rebuild"], 1).says("Stop it first");
}
