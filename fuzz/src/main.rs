//! One libFuzzer binary for all targets. `FUZZ_TARGET` chooses one, and without it they are listed. The target's seeds
//! are written to the folder `FUZZ_SEEDS`.

#![no_main]

mod evidence;
mod forms;
mod json;
mod log;
mod packs;
mod requests;
mod rules;
mod values;

use std::alloc::System;
use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

/// No input of a few kilobytes may need more. Past it an allocation fails, which ends the run.
const MEMORY_BYTES: usize = 64 << 20;

#[global_allocator]
static ALLOCATOR: cap::Cap<System> = cap::Cap::new(System, MEMORY_BYTES);

type Seeds = Vec<Vec<u8>>;
/// A name, the seeds, and the check of one input.
type Target = (&'static str, fn() -> Seeds, fn(&[u8]));

const TARGETS: [Target; 13] = [
    ("requests", requests::seeds, requests::check),
    ("log", log::seeds, log::check_reading),
    ("repair", log::seeds, log::check_changing),
    ("packs", packs::seeds, packs::check),
    ("bundles", evidence::bundle_seeds, evidence::check_bundle),
    ("exports", evidence::export_seeds, evidence::check_export),
    ("proofs", evidence::proof_seeds, evidence::check_proof),
    ("json", json::seeds, json::check),
    ("forms", forms::seeds, forms::check),
    ("patterns", rules::pattern_seeds, rules::check_pattern),
    ("phrases", rules::phrase_seeds, rules::check_phrase),
    ("expressions", rules::expression_seeds, rules::check_expression),
    ("values", values::seeds, values::check),
];

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let Ok(wanted) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(|(name, ..)| println!("{name}"));
        process::exit(0);
    };
    TARGETS.into_iter().find(|(name, ..)| *name == wanted).expect("FUZZ_TARGET names a target")
});

fn write_seeds() {
    let (_, seeds, _) = *CHOSEN;
    let Some(folder) = env::var_os("FUZZ_SEEDS") else { return };
    for (number, seed) in seeds().into_iter().enumerate() {
        fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
    }
}

/// What comes before the first newline, and what comes after it.
fn first_line(input: &[u8]) -> (&[u8], &[u8]) {
    input.iter().position(|byte| *byte == b'\n').map_or((input, &[]), |end| (&input[..end], &input[end + 1..]))
}

fn texts(texts: &[&str]) -> Seeds {
    texts.iter().map(|text| text.as_bytes().to_vec()).collect()
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (CHOSEN.2)(input));
