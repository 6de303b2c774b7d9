//! One run: traffic and faults by the dice, then calm until all work is done, then a last power cut.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hookledger_schemas::draft::WHOLE_LEDGER;
use hookledger_schemas::event::Status;
use hookledger_store::Keyring;
use parking_lot::Mutex;

use crate::database::Database;
use crate::evidence::{Evidence, View, Witnessed};
use crate::node::{Node, Process};
use crate::operator::{self, Order};
use crate::stage::{Fault, Stage};
use crate::{machine, senders};

const STEPS: usize = 160;
/// Milliseconds, as all times here are.
const CALM_STEP: u64 = 500;
/// Longer than the shortest lifetime of a payload and a round of retention.
const QUIET: u64 = 5_000;
const LONGEST_CALM: u64 = 300_000;
/// On both sides of the time that a takeover takes.
const ABSENCE: std::ops::Range<u64> = 5_000..14_000;
pub const DAY: i64 = 24 * 60 * 60 * 1000;
const SKEW: i64 = 20_000;
const FLOOD: usize = 200;
const ACTORS: [&str; 8] =
    ["journal", "ingest", "retention", "lease", "follower", "verifier.token", "tenant.acme", "tenant.beta"];

struct World {
    stage: Arc<Stage>,
    database: Arc<Database>,
    keyring: Keyring,
    nodes: Vec<Node>,
    witnessed: Arc<Mutex<Witnessed>>,
    processes: u64,
    full_until: u64,
}

/// An error means that the ledger can no longer be read.
pub fn run(stage: &Arc<Stage>, folder: &Path) -> Result<Evidence, String> {
    machine::seed_keys(stage.fork());
    let count = *stage.pick(&[1, 1, 1, 2, 2, 3]);
    let mut world = World {
        stage: stage.clone(),
        database: Arc::new(Database::new(stage, count > 1)),
        keyring: Keyring::generate(),
        nodes: (0..count).map(|index| Node::new(folder, index)).collect(),
        witnessed: Arc::default(),
        processes: 0,
        full_until: 0,
    };
    for _ in 0..STEPS {
        world.trouble_the_disk();
        world.trouble_the_clocks();
        world.trouble_a_node();
        world.make_requests();
        // Short steps let a fault fall within one request's way.
        let longest = *stage.pick(&[3, 3, 3, 10, 10, 100, 300, 1500]);
        world.step(stage.roll(1..longest));
    }
    let has_settled = world.calm_down();
    let views = world.nodes.iter().filter_map(view_of).collect();
    world.nodes.iter_mut().for_each(Node::kill);
    world.database.crash(true);
    let witnessed = world.witnessed.lock().clone();
    Evidence::gather(witnessed, has_settled, views, &world.database, world.keyring, folder)
}

fn view_of(node: &Node) -> Option<View> {
    Some(View::of(&node.process.as_ref()?.gateway()?.ledger.projections))
}

impl World {
    fn any_node(&self) -> usize {
        self.stage.roll(0..self.nodes.len() as u64) as usize
    }

    fn any_process(&mut self) -> Option<&mut Process> {
        let index = self.any_node();
        self.nodes[index].process.as_mut()
    }

    fn step(&mut self, milliseconds: u64) {
        let (stage, database) = (self.stage.clone(), self.database.clone());
        if database.is_shared && database.store().is_none() && database.open().is_err() {
            self.crash_the_log();
        }
        database.take_a_turn();
        let first = self.any_node();
        for index in (first..self.nodes.len()).chain(0..first) {
            if self.nodes[index].idle_until <= stage.now() {
                self.run_node(index, milliseconds);
            }
        }
        if database.disk.is_halted() {
            self.crash_the_log();
        }
        stage.pass(milliseconds);
    }

    fn run_node(&mut self, index: usize, milliseconds: u64) {
        let (node, database) = (&mut self.nodes[index], &self.database);
        if node.process.is_none() {
            if !database.is_shared && database.open().is_err() {
                return self.end_process(index);
            }
            self.processes += 1;
            node.start(self.processes, database, &self.keyring, &self.witnessed);
        }
        let process = node.process.as_mut().expect("it has been started");
        if self.stage.one_in(2) {
            process.link.hear_of_appends();
        }
        process.run_for(milliseconds);
        if process.has_exited() {
            self.end_process(index);
        }
    }

    fn end_process(&mut self, index: usize) {
        let (stage, node) = (&self.stage, &mut self.nodes[index]);
        self.witnessed.lock().views.extend(view_of(node));
        node.kill();
        node.idle_until = stage.now() + stage.roll(if stage.one_in(8) { ABSENCE } else { 0..300 });
        if node.projections.exists() && stage.strikes(Fault::DeletedProjections, 5) {
            std::fs::remove_dir_all(&node.projections).expect("nothing uses them");
        }
        if !self.database.is_shared {
            self.database.crash(stage.strikes(Fault::PowerCut, 2));
        }
    }

    fn crash_the_log(&mut self) {
        match self.database.is_shared {
            true => self.database.crash(self.stage.strikes(Fault::PowerCut, 2)),
            false => self.end_process(0),
        }
    }

    fn trouble_the_disk(&mut self) {
        let (stage, disk) = (&self.stage, &self.database.disk);
        // A first start is over in one step, and would seldom be met otherwise.
        let is_first_start = stage.now() == 0;
        if stage.is_due(Fault::CrashAtTheDisk, if is_first_start { 3 } else { 50 }) {
            disk.halt_after(Some(stage.roll(0..30)));
        }
        if stage.is_due(Fault::FullDisk, 100) {
            disk.leave_free(Some(stage.roll(0..3000)));
            self.full_until = stage.now() + stage.roll(100..4000);
        } else if self.full_until <= stage.now() {
            disk.leave_free(None);
        }
    }

    /// Nodes' clocks must be within a minute of each other, so all make a long jump together.
    fn trouble_the_clocks(&mut self) {
        if self.stage.strikes(Fault::ClockJump, 50) {
            let shared = *self.stage.pick(&[0, 3 * DAY]);
            for node in &self.nodes {
                let error = shared + *self.stage.pick(&[0, -SKEW, SKEW]);
                self.stage.note(format_args!("a clock is off by {error}"));
                node.clock_error.store(error, Ordering::Relaxed);
            }
        }
    }

    fn trouble_a_node(&mut self) {
        let (stage, index, is_shared) = (self.stage.clone(), self.any_node(), self.database.is_shared);
        let node = &mut self.nodes[index];
        let Some(process) = &mut node.process else { return };
        let is_on_duty = process.gateway().is_some_and(|gateway| gateway.cluster.is_on_duty());
        let absence_in = if is_on_duty { 40 } else { 300 };
        if stage.strikes(Fault::Crash, 160) {
            self.end_process(index);
        } else if stage.strikes(Fault::CleanStop, 400) {
            process.stop();
        } else if is_shared && node.idle_until <= stage.now() && stage.strikes(Fault::PausedNode, absence_in) {
            node.idle_until = stage.now() + stage.roll(ABSENCE);
        } else if is_shared && stage.strikes(Fault::Partition, 2 * absence_in) {
            process.link.cut_for(stage.roll(ABSENCE));
        } else if let Some(gateway) = process.gateway().cloned().filter(|_| stage.is_due(Fault::KilledActor, 40)) {
            let name = stage.pick(&ACTORS);
            process.accept(async move { _ = gateway.kill_actor(name).await.then(|| stage.count(Fault::KilledActor)) });
        }
    }

    fn make_requests(&mut self) {
        use Order::*;
        let (stage, witnessed) = (self.stage.clone(), self.witnessed.clone());
        let compose = || senders::compose(&stage, &mut witnessed.lock());
        let (composed, lacks_secret) = {
            let witnessed = witnessed.lock();
            (witnessed.webhooks.len() as u64, witnessed.secret_in_force == 0)
        };
        match stage.roll(0..100) {
            0..12 => self.post(compose(), false, *stage.pick(&[1, 1, 1, 3])),
            12..17 if composed > 0 => self.post(stage.roll(0..composed) as usize, false, 1),
            17..19 => self.post(compose(), true, 1),
            // One at most, since a jump of the clock would fill the budget again before the next.
            19 if !stage.injected().contains_key(&Fault::Flood) && stage.strikes(Fault::Flood, 30) => {
                self.post(compose(), true, FLOOD)
            }
            20..26 => {
                self.give(*stage.pick(&[ChangeSecret, Replay, Replay, Erase, Erase, EraseTenant, Hold, ReleaseHold]))
            }
            26..50 if lacks_secret => self.give(ChangeSecret),
            _ => {}
        }
    }

    fn post(&mut self, webhook: usize, is_forged: bool, times: usize) {
        for _ in 0..times {
            self.any_process().into_iter().for_each(|process| senders::post(process, webhook, is_forged));
        }
    }

    fn give(&mut self, order: Order) {
        self.any_process().into_iter().for_each(|process| operator::give(process, order));
    }

    /// Says whether the work was all done in time.
    fn calm_down(&mut self) -> bool {
        self.stage.end_faults();
        self.database.disk.leave_free(None);
        self.database.disk.halt_after(None);
        // Nothing makes up for a difference that nodes are allowed, so the clocks end at the top of it.
        self.nodes.iter().for_each(|node| node.clock_error.store(SKEW, Ordering::Relaxed));
        let (mut quiet, mut head) = (0, None);
        for _ in 0..LONGEST_CALM / CALM_STEP {
            self.step(CALM_STEP);
            let has_grown = std::mem::replace(&mut head, self.database.head()) != head;
            quiet = if has_grown || !self.is_idle() { 0 } else { quiet + CALM_STEP };
            if quiet >= QUIET {
                return true;
            }
        }
        false
    }

    fn is_idle(&self) -> bool {
        let mut is_any_on_duty = false;
        let are_idle = self.nodes.iter().all(|node| {
            let awake = node.process.as_ref().filter(|own| node.idle_until <= self.stage.now() && !own.has_clients());
            let Some(gateway) = awake.filter(|own| !own.link.is_cut()).and_then(Process::gateway) else { return false };
            let (head, counts) = gateway.ledger.projections.counts(WHOLE_LEDGER);
            is_any_on_duty |= gateway.cluster.is_on_duty();
            Some(head) == self.database.head() && counts.with_status(Status::Pending) == 0
        });
        are_idle && is_any_on_duty && self.database.late.lock().is_empty()
    }
}
