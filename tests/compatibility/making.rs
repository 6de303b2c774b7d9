//! Writes this version's fixture.

use super::*;
use crate::support::SECRET;

/// Names the folder to add to `tests/fixtures`. Without it the fixture is only tried out.
const NAME_VARIABLE: &str = "HOOKLEDGER_NEW_FIXTURE";

/// Those whose answers do not go by the date. `HEAD` stands for the last position.
const QUESTIONS: [&str; 20] = [
    "/v1/deliveries?as_of=HEAD",
    "/v1/deliveries?external_id=chosen-by-the-sender",
    "/v1/deliveries?contains=caf%C3%A9",
    "/v1/stats?as_of=HEAD",
    "/v1/stats?as_of=HEAD&tenant=acme",
    "/v1/rejections",
    "/v1/tenants?as_of=HEAD",
    "/v1/sources?as_of=HEAD",
    "/v1/tenants/acme/targets?as_of=HEAD",
    "/v1/tenants/acme/routes?as_of=HEAD",
    "/v1/tenants/acme/targets/handler/interventions",
    "/v1/tenants/default/targets?as_of=HEAD",
    "/v1/tenants/default/targets/app/connection",
    "/v1/tokens",
    "/v1/members",
    "/v1/installations",
    "/v1/holds",
    "/v1/erasures",
    "/v1/replays",
    "/v1/checkpoints?cursor=HEAD&limit=3",
];

#[test]
#[ignore = "needs Node, PostgreSQL and libfaketime"]
fn a_new_fixture_has_every_event_type_and_opens() {
    let kept = std::env::var_os(NAME_VARIABLE).map(|name| Path::new(FIXTURES).join(name));
    assert!(!kept.as_ref().is_some_and(|folder| folder.exists()), "a fixture is never written again");
    let (scratch, (mut gateway, token)) = (tempfile::TempDir::new().unwrap(), history::live());
    let fixture = Fixture(scratch.path().into());
    fixture.keep_files(&gateway);
    fixture.keep_answers(&mut gateway, token);
    kept.inspect(|folder| copy(&fixture.0, folder));

    assert_eq!(missing_types(std::slice::from_ref(&fixture)), [""; 0], "give each a place in history.rs");
    fixture.assert_opens();
    fixture.assert_opens_in_postgres();
}

/// An answer without the fields that are about the asking, and not the ledger as it was kept.
fn without(mut answer: Value, fields: &[&str]) -> Value {
    answer.as_object_mut().unwrap().retain(|name, _| !fields.contains(&name.as_str()));
    answer
}

impl Fixture {
    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.0.join(name), bytes).unwrap();
    }

    fn keep_files(&self, gateway: &Gateway) {
        self.write("hookledger.toml", history::CONFIG);
        self.write("export.jsonl", run(gateway, &["export", "--data", DATA, "--checkpoint", "checkpoint"], 0).bytes());
        self.write("verifier-key", run(gateway, &["keys", "public"], 0).bytes());
        run(gateway, &["backup", "backup"], 0);
        for name in ["hookledger-data/log", KEYS, "backup", "checkpoint"] {
            copy(&gateway.path(name), &self.0.join(name));
        }

        let (server, (source, _)) = (&*postgres::SHARED, self.copied());
        let database = server.new_database();
        run(&source, &["migrate", "--to", &server.url(&database)], 0);
        let dump = postgres::run(server.command("pg_dump").args(["--no-owner", &database])).unwrap();
        // Only some releases of psql know these commands.
        let is_portable = |line: &&str| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict");
        self.write("postgres.sql", dump.lines().filter(is_portable).flat_map(|line| [line, "\n"]).collect::<String>());
    }

    /// From the projections that grew with the log, so that they are a check on folding it again.
    fn keep_answers(&self, gateway: &mut Gateway, token: String) {
        // The number of checkpoints goes by how many the checker brings.
        let verified = without(run(gateway, &["verify", "--json"], 0).json(), &["checkpoints"]);
        gateway.start();
        let head = self.read("export.jsonl").lines().count().to_string();
        let mut questions = Vec::from(QUESTIONS.map(|path| path.replace("HEAD", &head)));
        let mut payloads = BTreeMap::new();
        for delivery in gateway.items("/v1/deliveries") {
            let path = format!("/v1/deliveries/{}", delivery["id"].as_str().unwrap());
            let variants = gateway.get(&path)["variants"].as_array().map_or(0, Vec::len);
            let variants = (1..=variants).map(|number| format!("{path}/payload?variant={number}"));
            for payload in variants.chain([format!("{path}/payload")]).filter(|_| delivery["payload_state"] == "stored")
            {
                payloads.insert(payload.clone(), gateway.api("GET", &payload, Value::Null).expect(200).text());
            }
            self.write("proof.json", gateway.get(&format!("{path}/proof")).to_string());
            questions.push(format!("{path}?as_of={head}"));
        }
        let ask = |path: String| (path.clone(), without(gateway.get(&path), &["head", "projected"]));
        let answers = questions.into_iter().map(ask).collect();
        let expected = Expected { token, secret: SECRET.into(), verified, answers, payloads };
        self.write("expected.json", serde_json::to_string_pretty(&expected).unwrap());
        self.write("bundle.jsonl", run(gateway, &["bundle", "--event-type", "sample", "--payloads"], 0).bytes());
    }
}
