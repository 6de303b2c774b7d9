use hookledger_proof::{Break, Fault, LONGEST_EVENT_BYTES, check_export};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::{event, events, file, head, seeded};

#[derive(Clone, Debug)]
enum Tampering {
    Edit(u8),
    Drop,
    Repeat,
    Swap,
    /// Positions are written afresh, so that only the hashes can tell.
    DropAndRenumber,
    Truncate,
}

fn tamperings() -> impl Strategy<Value = Tampering> {
    use Tampering::*;
    prop_oneof![(1..=255u8).prop_map(Edit), Just(Drop), Just(Repeat), Just(Swap), Just(DropAndRenumber), Just(Truncate)]
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn any_tampering_is_caught_and_placed(count in 3..60usize, how in tamperings(), picks: [Index; 3]) {
        let numbered = |index: usize, id: usize| event(index as u64 + 1, "RouteDeleted", &format!(r#"{{"id":"{id}"}}"#));
        let mut lines: Vec<_> = (0..count).map(|index| numbered(index, index)).collect();
        let checkpoints = [head(&lines[..=picks[0].index(count)]), head(&lines)];
        let index = picks[1].index(count - 1);
        let offset = file(&lines[..index]).len() + picks[2].index(lines[index].len());
        let mut first_bad = index as u64 + 1;
        match how {
            Tampering::Drop => drop(lines.remove(index)),
            Tampering::Repeat => {
                lines.insert(index, lines[index].clone());
                first_bad += 1;
            }
            Tampering::Swap => lines.swap(index, index + 1 + picks[2].index(count - index - 1)),
            Tampering::DropAndRenumber => (index..count).for_each(|later| lines[later] = numbered(later, later + 1)),
            Tampering::Edit(_) | Tampering::Truncate => {}
        }
        let mut export = file(&lines);
        match how {
            Tampering::Edit(bits) => export[offset] ^= bits,
            Tampering::Truncate => export.truncate(offset),
            _ => {}
        }

        let fault = check_export(&export[..], &checkpoints).unwrap_err();
        let named = fault.first.unwrap()..=fault.last.unwrap();
        prop_assert!(named.contains(&first_bad), "{fault}");
        let is_exact = !matches!(how, Tampering::Edit(_) | Tampering::DropAndRenumber);
        prop_assert!(!is_exact || fault.first == fault.last, "{fault}");
        prop_assert!(!(named.contains(&checkpoints[0].size) && named.contains(&(checkpoints[0].size + 1))), "{fault}");
    }
}

#[test]
fn an_older_checkpoint_covers_the_start_of_a_longer_export_and_a_newer_one_fails_it() {
    let lines = events(10);
    let coverage = check_export(&file(&lines)[..], &[head(&lines[..7]), head(&lines[..2])]).unwrap();
    assert_eq!((coverage.events, coverage.covered, coverage.checkpoints), (10, 7, 2));
    assert_eq!(coverage.root, head(&lines).root);
    let fault = check_export(&file(&lines[..7])[..], &[head(&lines)]).unwrap_err();
    assert!(fault.to_string().starts_with("at position 8: the log ends after 7 events"), "{fault}");
}

#[test]
fn a_recorded_restore_is_told_of_and_excuses_nothing() {
    let (lost, mut lines) = (head(&events(10)), events(12));
    lines[7] = event(8, "LedgerRestored", r#"{"through":7}"#);
    let coverage = check_export(&file(&lines)[..], &[head(&lines)]).unwrap();
    assert_eq!(coverage.breaks, [Break { position: 8, r#type: "LedgerRestored" }]);
    assert!(check_export(&file(&lines)[..], &[lost]).unwrap_err().cause.contains("LedgerRestored at position 8"));
}

#[test]
fn an_export_is_read_as_people_save_it_or_the_cause_is_named() {
    let lines = events(4);
    let check = |saved: &[u8]| check_export(saved, &[head(&lines)]);
    for saved in [format!("\u{feff}{}\r\n", lines.join("\r\n")), lines.join("\n"), lines.join("\n") + "\n\n\r\n"] {
        assert_eq!(check(saved.as_bytes()).unwrap().covered, 4);
    }
    assert_eq!(check(lines.join("\n\n").as_bytes()), Err(Fault::at(2, "the line is blank or cut short")));
    let wide: Vec<u8> = lines.join("\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(check(&wide).unwrap_err().cause.contains("UTF-16"));
    assert!(check(&[0x1f, 0x8b, 8, 0]).unwrap_err().cause.contains("gzip"));
}

#[test]
fn a_line_may_be_as_long_as_the_limit() {
    let mut line = event(1, "RouteDeleted", "{}");
    line.push_str(&" ".repeat(LONGEST_EVENT_BYTES - line.len()));
    assert_eq!(check_export(format!("\u{feff}{line}\r\n").as_bytes(), &[]).unwrap().events, 1);
    assert!(check_export(format!("{line} \n").as_bytes(), &[]).unwrap_err().cause.contains("line 1 is longer"));
}
