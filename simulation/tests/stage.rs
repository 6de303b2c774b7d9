//! What all of one run shares: its dice, its time, the faults that it may meet, and its trace.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Arguments;
use std::ops::Range;

use fastrand::Rng;
use parking_lot::Mutex;

macro_rules! faults {
    ($($(#[$meta:meta])* $name:ident),+ $(,)?) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Fault {
            $($(#[$meta])* $name),+
        }

        impl Fault {
            pub const ALL: &[Self] = &[$(Self::$name),+];
        }
    };
}

faults! {
    Crash,
    /// Between two system calls of the log.
    CrashAtTheDisk,
    PowerCut,
    TornWrite,
    ReorderedWrite,
    LostRename,
    FailedSync,
    FailedWrite,
    FullDisk,
    UnknownAndLanded,
    UnknownAndLost,
    UnknownAndLate,
    DroppedCall,
    Partition,
    WipedBoard,
    PausedNode,
    CleanStop,
    KilledActor,
    DeletedProjections,
    ClockJump,
    TargetError,
    TargetHang,
    Flood,
}

pub struct Stage(Mutex<State>);

struct State {
    dice: Rng,
    /// Milliseconds since the run began.
    now: u64,
    /// Each run has only some, since one fault that is always there can hide another's effects.
    possible: BTreeSet<Fault>,
    injected: BTreeMap<Fault, u64>,
    trace: Vec<String>,
}

impl Stage {
    pub fn new(seed: u64) -> Self {
        let mut dice = Rng::with_seed(seed);
        let possible = Fault::ALL.iter().copied().filter(|_| dice.u8(..3) > 0).collect();
        Self(Mutex::new(State { dice, now: 0, possible, injected: BTreeMap::new(), trace: Vec::new() }))
    }

    pub fn roll(&self, range: Range<u64>) -> u64 {
        self.0.lock().dice.u64(range)
    }

    pub fn one_in(&self, count: u64) -> bool {
        self.roll(0..count) == 0
    }

    /// There must be one.
    pub fn pick<'a, T>(&self, among: &'a [T]) -> &'a T {
        &among[self.roll(0..among.len() as u64) as usize]
    }

    pub fn fork(&self) -> Rng {
        self.0.lock().dice.fork()
    }

    pub fn now(&self) -> u64 {
        self.0.lock().now
    }

    pub fn pass(&self, milliseconds: u64) {
        self.0.lock().now += milliseconds;
    }

    /// Whether the fault may happen, and the dice say that it is to.
    pub fn is_due(&self, fault: Fault, one_in: u64) -> bool {
        let is_possible = self.0.lock().possible.contains(&fault);
        is_possible && self.one_in(one_in)
    }

    /// The same, for a fault that takes effect at once.
    pub fn strikes(&self, fault: Fault, one_in: u64) -> bool {
        self.is_due(fault, one_in).then(|| self.count(fault)).is_some()
    }

    pub fn count(&self, fault: Fault) {
        *self.0.lock().injected.entry(fault).or_default() += 1;
        self.note(format_args!("fault {fault:?}"));
    }

    pub fn end_faults(&self) {
        self.0.lock().possible.clear();
        self.note(format_args!("the faults end"));
    }

    pub fn note(&self, what: Arguments) {
        let state = &mut *self.0.lock();
        state.trace.push(format!("{:>6} {what}", state.now));
    }

    pub fn injected(&self) -> BTreeMap<Fault, u64> {
        self.0.lock().injected.clone()
    }

    pub fn take_trace(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().trace)
    }
}
