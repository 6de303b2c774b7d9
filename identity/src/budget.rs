//! How often browsers may have a node call a provider. Strangers can make it do so, and must not use up the calls of
//! those who come to sign in.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};

use hookledger_schemas::flood::Pace;
use hookledger_schemas::{Rate, Span, Time};

/// What each address has to itself: these at once, and then one a minute.
const OWN_CALLS: u64 = 20;
const ADDRESSES: usize = 4096;
/// What all share beyond that, as an office behind one address needs.
const SHARED: Rate = Rate::per_second(5);
const SHARED_BURST: Span = Span::minutes(1);

#[derive(Default)]
pub struct CallBudget {
    own: HashMap<IpAddr, Pace>,
    shared: Pace,
}

impl CallBudget {
    /// Takes one call, if there is one to take.
    pub fn take(&mut self, address: IpAddr, now: Time) -> bool {
        let holder = match address {
            // One subscriber has a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            IpAddr::V4(_) => address,
        };
        if self.own.len() == ADDRESSES {
            self.own.retain(|_, pace| !pace.is_rested(now));
        }
        let has_own = self.own.len() < ADDRESSES || self.own.contains_key(&holder);
        let (rate, burst) = (Rate::new(1, Span::minutes(1)), Span::minutes(OWN_CALLS));
        (has_own && self.own.entry(holder).or_default().take(rate, burst, now).is_ok())
            || self.shared.take(SHARED, SHARED_BURST, now).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    const NOW: Time = Time(1_798_876_800_000);

    fn take_all(budget: &mut CallBudget, address: &str, now: Time) -> usize {
        (0..1000).filter(|_| budget.take(address.parse().unwrap(), now)).count()
    }

    #[test]
    fn nobody_can_take_the_calls_of_another_address() {
        let mut budget = CallBudget::default();
        let addresses = ["192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"];
        assert_eq!(addresses.map(|address| take_all(&mut budget, address, NOW)), [320, 20, 20, 0, 20]);
    }

    #[test]
    fn only_so_many_addresses_are_told_apart_at_once() {
        let mut budget = CallBudget::default();
        take_all(&mut budget, "192.0.2.1", NOW);
        let taken = (0..ADDRESSES as u32).filter(|number| budget.take(Ipv4Addr::from_bits(*number).into(), NOW));
        assert_eq!(taken.count(), ADDRESSES - 1);
        assert_eq!(take_all(&mut budget, "192.0.2.2", NOW + Span::minutes(1)), 320);
    }
}
