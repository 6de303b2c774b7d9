//! What an auditor is handed. Whatever passes a check must say just what was signed.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::LazyLock;

use hookledger_proof::{self as proof, *};
use hookledger_schemas::Digest;
use serde_json::json;

use crate::Seeds;

const EVENTS: u64 = 7;
const EARLIER: u64 = 3;
const SALT: [u8; 16] = [9; 16];
const BODY: &[u8] = b"a body";

static KEY: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::new("one", &[1; 32]));
static LINES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let sealed = Digest(hookledger_store::sha256(&[&SALT, BODY].concat()));
    let line = |position| {
        let kind = ["DeliveryReceived", "LedgerRestored", "DeliveryDuplicated"][position as usize % 3];
        json!({"position": position, "type": kind, "data": {"sealed": sealed}}).to_string()
    };
    (1..=EVENTS).map(line).collect()
});
static HEADS: LazyLock<[Checkpoint; 2]> =
    LazyLock::new(|| [EARLIER, EVENTS].map(|size| Checkpoint { size, root: prover().root(size).unwrap() }));
static BUNDLE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut writer = BundleWriter::new(json!({"tenant": "acme"}), true, KEY.sign(HEADS[1]));
    writer.add(proven(2), None);
    writer.add(proven(3), Some(Payload::stored(&SALT, BODY)));
    writer.add(proven(6), Some(Payload::Erased));
    writer.seal(&KEY);
    writer.take()
});

struct Log;

impl TreeSource for Log {
    type Error = Infallible;

    fn node(&self, _: Node) -> Result<Hash, Infallible> {
        unreachable!("a log this short has no stored nodes")
    }

    fn leaves(&self, leaves: Range<u64>) -> Result<Vec<Hash>, Infallible> {
        Ok(leaves.map(|index| leaf_hash(LINES[index as usize].as_bytes())).collect())
    }
}

fn prover() -> Prover<Log> {
    Prover::new(Log, EVENTS)
}

fn proven(position: u64) -> ProvenEvent {
    ProvenEvent { position, event: LINES[position as usize - 1].clone(), proof: prover().inclusion(position).unwrap() }
}

/// The first lines, without what saving a file may add.
fn lines(saved: &[u8], count: usize) -> Vec<&[u8]> {
    let lines = saved.strip_prefix("\u{feff}".as_bytes()).unwrap_or(saved).split(|byte| *byte == b'\n');
    lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).take(count).collect()
}

pub fn bundle_seeds() -> Seeds {
    assert!(proof::check_bundle(&BUNDLE[..], KEY.public(), &[]).is_ok());
    vec![BUNDLE.clone()]
}

pub fn check_bundle(input: &[u8]) {
    if let Ok(report) = proof::check_bundle(input, KEY.public(), &[]) {
        assert_eq!((report.size, report.events, report.payloads, report.erased), (EVENTS, 3, 1, 1));
        assert!(lines(input, 4) == lines(&BUNDLE, 4), "a changed bundle passed");
    }
}

pub fn export_seeds() -> Seeds {
    assert!(proof::check_export(LINES.join("\n").as_bytes(), &*HEADS).is_ok());
    vec![LINES.join("\n").into(), format!("\u{feff}{}\r\n\r\n", LINES.join("\r\n")).into()]
}

pub fn check_export(input: &[u8]) {
    for head in *HEADS {
        if let Ok(coverage) = proof::check_export(input, &[head]) {
            let signed = LINES[..head.size as usize].iter().map(String::as_bytes);
            assert!(
                coverage.covered == head.size && signed.eq(lines(input, head.size as usize)),
                "a changed export passed"
            );
        }
    }
}

pub fn proof_seeds() -> Seeds {
    let [earlier, checkpoint] = HEADS.map(|head| KEY.sign(head));
    let inclusion = json!(Inclusion { proven: proven(5), size: EVENTS, checkpoint: checkpoint.clone() });
    let (notes, proof) = (earlier + &checkpoint, prover().consistency(EARLIER).unwrap());
    let consistency = json!(Consistency { from: EARLIER, to: EVENTS, proof, checkpoint });
    [inclusion.to_string(), consistency.to_string(), notes, KEY.public().to_string()].map(Vec::from).into()
}

/// As a proof, as checkpoints and as a key.
pub fn check_proof(input: &[u8]) {
    for held in [&HEADS[..0], &HEADS[..1]] {
        match proof::check_proof(input, KEY.public(), held) {
            Ok(Proven::Inclusion { position, event, .. }) => assert_eq!(event, LINES[position as usize - 1]),
            Ok(Proven::Consistency { from, to }) => assert!(from == EARLIER && [EARLIER, EVENTS].contains(&to)),
            Err(_) => {}
        }
    }
    assert!(KEY.public().open_all(input).iter().flatten().all(|head| HEADS.contains(head)), "a changed note passed");
    _ = Checkpoint::claimed_by(input);
    if let Ok(key) = PublicKey::parse(input) {
        assert_eq!(PublicKey::parse(key.to_string().as_bytes()).unwrap().origin(), key.origin());
        assert!(key.open(KEY.sign(HEADS[0]).as_bytes()).is_err() || key.origin() == KEY.public().origin());
    }
}
