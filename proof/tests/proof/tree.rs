//! The tree and its proofs, against ct-merkle, which shares no code with them.

use ct_merkle::mem_backed_tree::MemoryBackedTree;
use hookledger_proof::{Consistency, Frontier, Hash, Inclusion, Node, Proven, Prover, TILE_EVENTS, check_proof};
use sha2::Sha256;

use crate::support::{Log, events, head, key};

fn bytes(proof: Vec<Hash>) -> Vec<u8> {
    proof.iter().flat_map(|hash| hash.0).collect()
}

#[test]
fn roots_and_proofs_are_those_of_an_independent_implementation() {
    let (log, mut theirs) = (Log::new(events(1300)), MemoryBackedTree::<Sha256, Vec<u8>>::new());
    let (mut ours, whole) = (Frontier::default(), Prover::new(&log, 1300));
    assert_eq!(ours.root().0[..], theirs.root().as_bytes()[..]);
    for (size, line) in (1u64..).zip(&log.lines) {
        ours.push(line.as_bytes());
        theirs.push(line.clone().into_bytes());
        assert_eq!(ours.root().0[..], theirs.root().as_bytes()[..], "{size}");
        assert_eq!(whole.root(size), Ok(ours.root()));
        if size > 17 && size != 1300 && !matches!(size % TILE_EVENTS, 0 | 1 | 255) {
            continue;
        }
        let prover = Prover::new(&log, size);
        for position in (1..=size).filter(|at| size <= 17 || at % 37 == 0 || matches!(at % 256, 0 | 1) || *at == size) {
            let inclusion = theirs.prove_inclusion(position as usize - 1);
            assert_eq!(bytes(prover.inclusion(position).unwrap()), inclusion.as_bytes(), "{position} in {size}");
            let consistency = theirs.prove_consistency((size - position) as usize);
            assert_eq!(bytes(prover.consistency(position).unwrap()), consistency.as_bytes(), "{position} to {size}");
        }
    }
}

#[test]
fn few_nodes_are_kept_and_a_proof_reads_two_tiles_at_most() {
    let mut log = Log::new(events(8 * TILE_EVENTS + 255));
    assert_eq!(log.nodes.len(), 15);
    log.proven(700).check(head(&log.lines)).unwrap();
    assert_eq!(log.lines_read.get(), TILE_EVENTS + 255);

    let lost = Node { level: 10, index: 1 };
    log.nodes.remove(&lost);
    assert_eq!(Prover::new(&log, 8 * TILE_EVENTS).inclusion(700), Err(lost));
    assert_eq!(Frontier::from_bytes(3, &[0; 32]), None);
}

#[test]
fn an_inclusion_proof_holds_for_its_own_event_and_checkpoint_only() {
    let (log, key) = (Log::new(events(21)), key());
    let signed = head(&log.lines);
    let saved =
        serde_json::to_string_pretty(&Inclusion { proven: log.proven(7), size: 21, checkpoint: key.sign(signed) });
    let saved = saved.unwrap();
    let check = |saved: &str, held: &[_]| check_proof(saved.as_bytes(), key.public(), held);
    let shown = Proven::Inclusion { position: 7, size: 21, event: log.lines[6].clone() };
    assert_eq!(check(&format!("\u{feff}{}", saved.replace('\n', "\r\n")), &[signed]), Ok(shown));
    assert_eq!(check(&saved.replace("acme", "acne"), &[]).unwrap_err().first, Some(7));
    for position in ["0", "8", "22", "18446744073709551615"] {
        check(&saved.replace(r#""position": 7"#, &format!(r#""position": {position}"#)), &[]).unwrap_err();
    }
    assert!(check(&saved, &[head(&log.lines[..9])]).unwrap_err().cause.contains("takes a consistency proof"));
    assert!(check("{}", &[]).unwrap_err().cause.contains("lacks the fields"));
}

#[test]
fn a_consistency_proof_needs_the_older_checkpoint_and_shows_up_another_history() {
    let (log, key) = (Log::new(events(21)), key());
    let proof = Prover::new(&log, 21).consistency(9).unwrap();
    let saved = serde_json::to_vec(&Consistency { from: 9, to: 21, proof, checkpoint: key.sign(head(&log.lines)) });
    let check = |held: &[_]| check_proof(saved.as_ref().unwrap(), key.public(), held);
    assert_eq!(check(&[head(&log.lines[..9]), head(&log.lines)]), Ok(Proven::Consistency { from: 9, to: 21 }));
    assert!(check(&[]).unwrap_err().cause.contains("of size 9"));
    let mut other = log.lines.clone();
    other[3].push(' ');
    assert_eq!(check(&[head(&other[..9])]).unwrap_err().last, Some(9));
    assert!(check(&[head(&log.lines[..9]), head(&other)]).unwrap_err().cause.contains("two different histories"));
}
