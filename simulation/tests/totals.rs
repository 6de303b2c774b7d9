//! How much a number of runs has tried, so that a fault or a checker that is never met shows.

use std::collections::BTreeMap;
use std::fmt;

use hookledger_schemas::event::Data;

use crate::evidence::{Answer, Evidence};
use crate::promises::{Findings, PROMISES};
use crate::stage::{Fault, Stage};

const EVENTS: [&str; 11] = [
    "DeliveryReceived",
    "DeliveryDuplicated",
    "DeliveryRejected",
    "DeliveryProcessed",
    "DeliveryFailed",
    "DeliveryReplayed",
    "PayloadErased",
    "ErasureFinished",
    "HoldPlaced",
    "ClockJumped",
    "ActorRestarted",
];
const TAKEOVERS: &str = "lease takeovers";
const UNAVAILABLE: &str = "answers of 503";

#[derive(Default)]
pub struct Totals {
    pub failed: u64,
    seeds: u64,
    milliseconds: u64,
    counts: BTreeMap<String, u64>,
}

impl Totals {
    fn add(&mut self, name: &str, count: u64) {
        *self.counts.entry(name.into()).or_default() += count;
    }

    pub fn add_run(&mut self, stage: &Stage, is_sound: bool) {
        self.seeds += 1;
        self.failed += u64::from(!is_sound);
        self.milliseconds += stage.now();
        stage.injected().into_iter().for_each(|(fault, count)| self.add(&format!("{fault:?}"), count));
    }

    pub fn add_checks(&mut self, evidence: &Evidence, findings: &[(&str, Findings)]) {
        findings.iter().for_each(|(name, found)| self.add(name, found.checked));
        for data in evidence.log.iter().map(|logged| &logged.event.data) {
            let is_takeover = matches!(data, Data::LeaseTaken(taken) if taken.follows > 0);
            self.add(if is_takeover { TAKEOVERS } else { data.name() }, 1);
        }
        let unavailable = evidence.seen.posts.iter().filter(|post| post.answer == Some(Answer::Unavailable));
        self.add(UNAVAILABLE, unavailable.count() as u64);
    }

    fn sections() -> [(&'static str, Vec<String>); 3] {
        [
            ("Faults injected", Fault::ALL.iter().map(|fault| format!("{fault:?}")).collect()),
            ("What came of them", EVENTS.into_iter().chain([TAKEOVERS, UNAVAILABLE]).map(Into::into).collect()),
            ("Checks made", PROMISES.map(|(name, _)| name.to_owned()).into()),
        ]
    }

    fn count(&self, name: &str) -> u64 {
        self.counts.get(name).copied().unwrap_or_default()
    }

    pub fn never_met(&self) -> Vec<String> {
        Self::sections().into_iter().flat_map(|(_, names)| names).filter(|name| self.count(name) == 0).collect()
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (heading, names) in Self::sections() {
            writeln!(formatter, "{heading}")?;
            names.iter().try_for_each(|name| writeln!(formatter, "  {name:<34}{:>10}", self.count(name)))?;
        }
        write!(
            formatter,
            "{} seeds, {} failed, {} simulated seconds",
            self.seeds,
            self.failed,
            self.milliseconds / 1000
        )
    }
}
