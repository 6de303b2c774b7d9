//! What is particular to PostgreSQL: its roles, and a database that goes back in time.

use hookledger_throwaway_postgres::SHARED;
use rustix::process::Signal;
use serde_json::json;

use super::nodes_on;
use crate::support::*;

fn log_at(url: String) -> Log {
    [("HOOKLEDGER_STORE".into(), url)].into()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_role_that_is_only_granted_its_rights_serves_and_erases() {
    let database = SHARED.new_database();
    SHARED.sql(&database, "CREATE ROLE serving LOGIN");
    let mut node = Gateway::on(&log_at(format!("postgres://serving:hunter2@{}/{database}", SHARED.address)), "");
    assert!(node.try_start().unwrap_err().contains("hookledger grant"));
    assert!(node.command(&["grant", "serving", "--store", &SHARED.url(&database)]).output().unwrap().status.success());

    node.start();
    let id = node.push();
    assert_eq!(node.settled(&id)["status"], "processed");
    assert_eq!(SHARED.sql(&database, "SELECT count(*) FROM hookledger.parts"), "2");
    assert!(node.api("DELETE", &format!("/v1/deliveries/{id}/payload"), json!({"reason": "asked for"})).status < 300);
    let left = "SELECT count(*) FROM hookledger.parts JOIN hookledger.events USING (position)
                WHERE line::jsonb ->> 'type' = 'DeliveryReceived'";
    assert_eq!(SHARED.sql(&database, left), "0");
    node.assert_verifies();
    node.assert_nowhere("hunter2");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_node_that_saw_lost_commits_ends_and_its_next_start_records_the_loss() {
    for has_grown_again in [false, true] {
        let database = SHARED.new_database();
        let [mut witness, mut newcomer] = nodes_on(&log_at(SHARED.url(&database)), "");
        witness.start();
        let (kept, head) = (witness.push(), witness.settle()["head"].clone());
        witness.push();
        let reached = witness.settle()["head"].clone();

        witness.signal(Signal::STOP);
        let go_back = format!(
            "SET session_replication_role = replica; DELETE FROM hookledger.events WHERE position > {head};
             DELETE FROM hookledger.parts WHERE position > {head}; DELETE FROM hookledger.checkpoints WHERE size > {head}"
        );
        SHARED.sql(&database, &go_back);
        if has_grown_again {
            newcomer.start();
            newcomer.push_many(5);
        }
        witness.signal(Signal::CONT);
        assert_eq!(witness.wait_for_exit().code(), Some(1));
        assert!(witness.log().contains("gone back in time"));

        witness.start();
        assert_eq!(witness.events("LogFoundShortened")[0]["data"]["reached"], reached);
        assert_eq!(witness.get("/v1/stats")["deliveries"]["total"], if has_grown_again { 6 } else { 1 });
        assert_eq!(witness.payload(&kept), b"{}");
        witness.assert_verifies();
    }
}
