//! Evidence from a log that nodes share.

use hookledger_throwaway_postgres::Server;
use serde_json::Value;

use super::setup::*;
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn every_node_signs_alike_and_the_store_is_verified_while_in_use() {
    let server = Server::running();
    let (database, keyring) = (server.new_database(), hookledger_store::Keyring::generate().to_text());
    let url = server.url(&database);
    let [mut first, second] = [(); 2].map(|()| {
        let node = Gateway::new("[checkpoints]\nevery = '1s'").with_env("HOOKLEDGER_STORE", &url);
        let mut node = node.with_env("HOOKLEDGER_KEYRING", &keyring);
        node.start();
        node
    });
    let key = fetch(&first, "/v1/checkpoint/key");
    assert_eq!(fetch(&second, "/v1/checkpoint/key"), key);
    save(&second, "key", key);

    let ids: Vec<_> = (0..70).flat_map(|_| [first.push(), second.push()]).collect();
    second.settle();
    wait_for("both to sign one head", || fetch(&first, "/v1/checkpoint") == fetch(&second, "/v1/checkpoint"));
    save(&second, "proof", fetch(&second, &format!("/v1/deliveries/{}/proof", ids[0])));
    command(&second, "verify --proof proof --key key", 0).prints(&ids[0]);
    save(&second, "bundle", command(&second, "bundle --tenant default --payloads", 0).bytes());
    command(&second, "verify --bundle bundle --key key", 0).prints("Payloads: 140 checked");
    erase(&second, &ids[1]);
    first.stop();
    save(&second, "export", command(&second, &format!("export --store {url} --checkpoint stored"), 0).bytes());
    command(&second, "verify --export export --checkpoint stored --key key", 0);
    command(&second, "verify --checkpoint stored", 0).prints("139 checked").prints("1 erased on record");

    // The database's owner can do what the gateway's role cannot.
    let position = &second.delivery(&ids[2])["position"];
    server.sql(&database, &format!("DELETE FROM hookledger.parts WHERE position = {position}"));
    command(&second, &format!("verify --store {url}"), 1).says(&format!("at position {position}: the payload"));
    let rewrite =
        format!("UPDATE hookledger.events SET line = replace(line, 'push', 'ping') WHERE position = {position}");
    server.sql(&database, &format!("ALTER TABLE hookledger.events DISABLE TRIGGER guard; {rewrite}"));
    command(&second, "verify", 1).says("the events are not those that the checkpoint");
    second.api("GET", &format!("/v1/deliveries/{}/proof", ids[2]), Value::Null).expect(409);
    assert_eq!(metric(&second, "log_contradicted"), 1);
    second.push();
}
