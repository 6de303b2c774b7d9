//! One checker for each promise.

mod faulty;
mod keeping;
mod receiving;
mod working;

use std::fmt::Arguments;

use crate::evidence::Evidence;

#[derive(Default)]
pub struct Findings {
    pub checked: u64,
    /// The first thing that was not as promised.
    pub breach: Option<String>,
}

impl Findings {
    fn expect(&mut self, is_kept: bool, otherwise: Arguments) {
        self.checked += 1;
        if !is_kept {
            self.breach.get_or_insert_with(|| otherwise.to_string());
        }
    }
}

type Checker = fn(&Evidence, &mut Findings);

pub const DURABLE: &str = "acknowledged_means_durable";

pub const PROMISES: [(&str, Checker); 9] = [
    (DURABLE, keeping::acknowledged_means_durable),
    ("one_delivery_per_id", working::one_delivery_per_id),
    ("nothing_stalls_unseen", working::nothing_stalls_unseen),
    ("trust_is_never_overstated", receiving::trust_is_never_overstated),
    ("refused_input_leaves_no_payload", receiving::refused_input_leaves_no_payload),
    ("bytes_are_kept_exactly", keeping::bytes_are_kept_exactly),
    ("the_log_is_the_only_truth", keeping::the_log_is_the_only_truth),
    ("nothing_private_is_in_the_log", keeping::nothing_private_is_in_the_log),
    ("a_tenant_has_only_its_own", receiving::a_tenant_has_only_its_own),
];

pub fn check(evidence: &Evidence) -> [(&'static str, Findings); 9] {
    PROMISES.map(|(name, checker)| {
        let mut findings = Findings::default();
        checker(evidence, &mut findings);
        (name, findings)
    })
}
