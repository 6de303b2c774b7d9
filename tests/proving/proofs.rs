//! Inclusion and consistency proofs from the API.

use base64::prelude::*;
use ct_merkle::mem_backed_tree::MemoryBackedTree;
use serde_json::Value;
use sha2::Sha256;

use super::setup::*;
use crate::support::*;

fn hashes(answer: &Value) -> Vec<u8> {
    let hashes = answer["proof"].as_array().unwrap().iter();
    hashes.flat_map(|hash| BASE64_STANDARD.decode(hash.as_str().unwrap()).unwrap()).collect()
}

fn post_checkpoints(gateway: &Gateway, token: &str, notes: &str) -> Reply {
    let headers = [("Authorization", format!("Bearer {token}"))];
    Connection::open(gateway.admin).unwrap().request("POST", "/v1/consistency", &headers, notes.as_bytes()).unwrap()
}

#[test]
fn an_independent_implementation_agrees_live_after_a_crash_and_after_a_rebuild() {
    let (mut gateway, mut ids) = (Gateway::running(""), Vec::new());
    for round in 0..3 {
        ids.extend(gateway.push_many(140));
        gateway.settle();
        let (export, mut theirs) = (command(&gateway, "export", 0).out(), MemoryBackedTree::<Sha256, Vec<u8>>::new());
        export.lines().for_each(|line| theirs.push(line.into()));
        let (note, size) = (fetch(&gateway, "/v1/checkpoint"), export.lines().count());
        let root = BASE64_STANDARD.encode(theirs.root().as_bytes());
        assert_eq!(note.lines().skip(1).take(2).collect::<Vec<_>>(), [size.to_string(), root]);
        for id in ids.iter().rev().step_by(23) {
            let answer = gateway.get(&format!("/v1/deliveries/{id}/proof"));
            let position = answer["position"].as_u64().unwrap() as usize;
            assert_eq!((&answer["checkpoint"], &answer["size"]), (&note.as_str().into(), &size.into()));
            assert_eq!(answer["event"].as_str(), export.lines().nth(position - 1).filter(|line| line.contains(id)));
            assert_eq!(hashes(&answer), theirs.prove_inclusion(position - 1).as_bytes());
            let answer = gateway.get(&format!("/v1/consistency?from={position}"));
            assert_eq!(hashes(&answer), theirs.prove_consistency(size - position).as_bytes());
        }
        if round == 0 {
            gateway.kill();
        } else {
            gateway.stop();
            command(&gateway, "rebuild", 0);
        }
        gateway.start();
    }
}

#[test]
fn a_tenant_checks_its_proofs_offline() {
    let gateway = Gateway::running("");
    let (id, viewer) = (gateway.push(), gateway.token_for("default", "viewer"));
    gateway.settle();
    let first = fetch(&gateway, "/v1/checkpoint");
    save(&gateway, "first", &first);
    gateway.settled(&gateway.push());
    let proof = gateway.api_as(&viewer, "GET", &format!("/v1/deliveries/{id}/proof"), Value::Null).expect(200);
    save(&gateway, "proof", &proof.body);
    verify(&gateway, "--proof proof", 0).prints(&id);
    save(&gateway, "proof", proof.text().replace("push", "ping"));
    verify(&gateway, "--proof proof", 1).says("do not lead to the checkpoint");

    let second = proof.json()["checkpoint"].as_str().unwrap().to_owned();
    gateway.settled(&gateway.push());
    let head = gateway.get("/v1/stats")["head"].as_u64().unwrap();
    for (notes, to) in [(first.clone(), head), (format!("{second}{first}"), size_of(&second))] {
        save(&gateway, "proof", post_checkpoints(&gateway, &viewer, &notes).expect(200).body);
        let shown = verify(&gateway, "--proof proof --checkpoint first --json", 0).json();
        assert_eq!(shown, serde_json::json!({"valid": true, "from": size_of(&first), "to": to}));
    }
    let by_size = fetch(&gateway, &format!("/v1/consistency?from={}&to={}", size_of(&first), size_of(&second)));
    assert_eq!(by_size, std::fs::read_to_string(gateway.path("proof")).unwrap());
    post_checkpoints(&gateway, &viewer, &first.replace(&format!("\n{}\n", size_of(&first)), "\n1\n")).expect(422);
    post_checkpoints(&gateway, &viewer, &first.repeat(3)).expect(422);
    gateway.get(&format!("/v1/consistency?from={head}&to={head}"));
    for query in ["", "from=0", "from=3&to=2", &format!("from={}", head + 1), &format!("from=1&to={}", head + 1)] {
        gateway.api("GET", &format!("/v1/consistency?{query}"), Value::Null).expect(422);
    }
}

#[test]
fn a_checkpoint_from_before_a_rollback_gets_no_proof_and_fails_the_ledger_and_its_export() {
    let mut gateway = Gateway::embedded("").started();
    gateway.stop();
    let early = Contents::of(&gateway);
    gateway.start();
    gateway.settled(&gateway.push());
    let (size, kept) = (save_checkpoint(&gateway, "kept"), fetch(&gateway, "/v1/checkpoint"));
    gateway.stop();

    // With its stored checkpoints rolled back too, the ledger agrees with itself.
    early.plant(&gateway);
    verify(&gateway, "", 0);
    verify(&gateway, "--checkpoint kept", 1).says("cut or rolled back");
    gateway.start();
    gateway.push_many(3);
    assert_eq!(post_checkpoints(&gateway, ADMIN_TOKEN, &kept).expect(409).json()["code"], "other_history");
    save(&gateway, "export", command(&gateway, "export", 0).bytes());
    verify(&gateway, "--export export --checkpoint kept", 1).says(&format!("checkpoint of size {size} signed"));
    gateway.stop();
    verify(&gateway, "--checkpoint kept", 1).says(&format!("within positions {} to {size}", early.entries.len() + 1));
}
