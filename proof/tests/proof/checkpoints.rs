use base64::prelude::*;
use hookledger_proof::{Checkpoint, CheckpointError, PublicKey, SigningKey};
use signed_note::{Note, StandardSigner};

use crate::support::{events, head, key};

#[test]
fn a_checkpoint_is_the_note_that_another_signer_makes_from_the_seed() {
    let (key, checkpoint) = (key(), head(&events(5)));
    let public = key.public().to_string();
    let id = public.split('+').nth(1).unwrap();
    let theirs = StandardSigner::new(&format!("PRIVATE+KEY+hookledger/one+{id}+{}", BASE64_STANDARD.encode([1; 33])));
    let mut note = Note::new(format!("hookledger/one\n5\n{}\n", checkpoint.root).as_bytes(), &[]).unwrap();
    note.add_sigs(&[&theirs.unwrap()]).unwrap();
    assert_eq!(key.sign(checkpoint).into_bytes(), note.to_bytes());
    assert_eq!(Checkpoint::claimed_by(&note.to_bytes()), Ok(checkpoint));
}

#[test]
fn notes_and_keys_are_read_as_people_save_them() {
    let (key, heads) = (key(), [head(&events(5)), head(&events(8))]);
    let [first, second] = heads.map(|checkpoint| key.sign(checkpoint));
    let public = PublicKey::parse(format!("\u{feff}{}\r\n", key.public()).as_bytes()).unwrap();
    let cosigned = format!("{first}— a.witness {}\n", BASE64_STANDARD.encode([7; 68]));
    for saved in [
        format!("{first}{second}"),
        format!("{cosigned}\n\n{}", second.trim_end()),
        format!("\u{feff}{first}{second}\n").replace('\n', "\r\n"),
    ] {
        assert_eq!(public.open_all(saved.as_bytes()), Ok(heads.to_vec()));
    }
}

#[test]
fn each_way_of_being_wrong_is_named() {
    let (key, checkpoint) = (key(), head(&events(5)));
    let (note, refusal) = (key.sign(checkpoint), |saved: &[u8]| key.public().open_all(saved).unwrap_err());
    assert_eq!(refusal(note.replace("\n5\n", "\n6\n").as_bytes()), CheckpointError::Altered);
    assert_eq!(refusal(SigningKey::new("one", &[2; 32]).sign(checkpoint).as_bytes()), CheckpointError::OtherKey);
    let other = refusal(SigningKey::new("two", &[1; 32]).sign(checkpoint).as_bytes());
    assert!(matches!(other, CheckpointError::OtherLedger { .. }));
    for saved in ["", r#"{"status":401}"#, &note.replace('—', "-"), &format!("{note}hookledger/one\n")] {
        assert_eq!(refusal(saved.as_bytes()), CheckpointError::NotACheckpoint);
    }
    let wide: Vec<u8> = format!("\u{feff}{note}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(refusal(&wide).to_string().contains("UTF-16"));
    assert_eq!(PublicKey::parse(note.as_bytes()).err(), Some(CheckpointError::NotAKey));
}
