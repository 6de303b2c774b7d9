//! Runs whole gateways under a seeded schedule of faults, and checks their promises. See `docs/simulation.md`.

mod clocks;
mod database;
mod disk;
mod evidence;
mod file;
mod link;
mod machine;
mod node;
mod operator;
mod promises;
mod senders;
mod setup;
mod stage;
mod totals;
mod world;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use stage::Stage;
use tempfile::TempDir;
use totals::Totals;

const SEEDS: std::ops::Range<u64> = 0..250;

thread_local! {
    /// An actor's panic ends in a restart, and would pass unseen.
    static PANICS: RefCell<Vec<String>> = const { RefCell::new(Vec::new()) };
}

/// For the projections, whose syncs take most of a run's time on a real disk.
fn scratch_folder() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).expect("a temporary folder")
}

/// Returns the trace, and what was not as promised.
fn simulate(seed: u64, totals: &mut Totals) -> (Vec<String>, Vec<String>) {
    static WATCH_PANICS: Once = Once::new();
    WATCH_PANICS.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            PANICS.with_borrow_mut(|panics| panics.push(panic.to_string()));
            report(panic);
        }));
    });
    let (stage, folder, mut breaches) = (Arc::new(Stage::new(seed)), scratch_folder(), Vec::new());
    _ = catch_unwind(AssertUnwindSafe(|| match world::run(&stage, folder.path()) {
        Ok(evidence) => {
            let findings = promises::check(&evidence);
            totals.add_checks(&evidence, &findings);
            breaches
                .extend(findings.into_iter().filter_map(|(name, found)| Some(format!("{name}: {}", found.breach?))));
        }
        Err(cause) => breaches.push(format!("{}: the ledger cannot be read: {cause}", promises::DURABLE)),
    }));
    breaches.extend(PANICS.take());
    totals.add_run(&stage, breaches.is_empty());
    (stage.take_trace(), breaches)
}

fn setting(name: &str) -> Option<String> {
    std::env::var(format!("SIMULATION_{name}")).ok()
}

/// `7`, `7..9` or `7..`.
fn seeds_in(text: &str) -> Option<std::ops::Range<u64>> {
    match text.split_once("..") {
        None => text.parse().ok().map(|seed| seed..seed + 1),
        Some((first, "")) => Some(first.parse().ok()?..u64::MAX),
        Some((first, end)) => Some(first.parse().ok()?..end.parse().ok()?),
    }
}

#[test]
fn every_promise_holds() {
    let chosen = setting("SEEDS").map(|text| seeds_in(&text).expect("SIMULATION_SEEDS is like 7, 7..9 or 7.."));
    let seconds = setting("SECONDS").map(|text| text.parse().expect("SIMULATION_SECONDS is a whole number"));
    let (began, time, mut totals) =
        (Instant::now(), seconds.map_or(Duration::MAX, Duration::from_secs), Totals::default());
    let seeds = chosen.clone().unwrap_or(if seconds.is_some() { 0..u64::MAX } else { SEEDS });
    for seed in seeds.take_while(|_| began.elapsed() < time) {
        let (trace, breaches) = simulate(seed, &mut totals);
        if setting("TRACE").is_some() {
            println!("{}", trace.join("\n"));
        }
        breaches.iter().for_each(|breach| println!("seed {seed} breaks {breach}"));
        if !breaches.is_empty() {
            println!(
                "  SIMULATION_SEEDS={seed} SIMULATION_TRACE=1 cargo test -p hookledger-simulation every_promise -- --nocapture"
            );
            if seconds.is_none() {
                break;
            }
        }
    }
    println!("{totals}");
    assert_eq!(totals.failed, 0, "seeds failed");
    if chosen.is_none() && seconds.is_none() {
        assert_eq!(totals.never_met(), [""; 0], "the seeds never came to these");
    }
}

#[test]
fn the_same_seed_gives_the_same_trace() {
    let trace = |seed| simulate(seed, &mut Totals::default()).0;
    let mut previous = Vec::new();
    for seed in setting("SEEDS").and_then(|text| seeds_in(&text)).unwrap_or(0..12) {
        let (one, other) = (trace(seed), trace(seed));
        one.iter().zip(&other).for_each(|(one, other)| assert_eq!(one, other, "seed {seed}"));
        assert_eq!(one.len(), other.len(), "seed {seed}");
        assert!(one != std::mem::replace(&mut previous, other), "seed {seed} ran as the one before it");
    }
}
