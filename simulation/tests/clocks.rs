//! A jump of the clock is put on record before anything expires by it, however the duty passes between nodes.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hookledger_actors::supervisor::ActorState;
use hookledger_actors::{Gateway, SYSTEM};
use hookledger_schemas::Span;
use hookledger_schemas::event::{Data, PayloadRead, ReadPurpose};
use hookledger_store::Keyring;
use tempfile::TempDir;

use crate::database::Database;
use crate::node::Node;
use crate::scratch_folder;
use crate::stage::Stage;
use crate::world::DAY;

struct Cluster {
    database: Arc<Database>,
    keyring: Keyring,
    nodes: [Node; 2],
    _folder: TempDir,
}

impl Cluster {
    /// The first node is on duty, and its retention actor is down.
    fn new() -> Self {
        let (stage, folder) = (Arc::new(Stage::new(0)), scratch_folder());
        stage.end_faults();
        let (database, nodes) = (Arc::new(Database::new(&stage, true)), [0, 1].map(|at| Node::new(folder.path(), at)));
        database.open().unwrap();
        let mut cluster = Self { database, keyring: Keyring::generate(), nodes, _folder: folder };
        cluster.start(0);
        let is_down = |own: &Gateway| own.actors().iter().any(|actor| actor.state == ActorState::Down);
        while !is_down(&cluster.gateway(0)) {
            cluster.ask(|gateway| async move { assert!(gateway.kill_actor("retention").await) });
        }
        cluster
    }

    fn start(&mut self, node: usize) {
        self.nodes[node].start(node as u64, &self.database, &self.keyring, &Arc::default());
        self.run(3);
    }

    fn run(&mut self, seconds: u64) {
        for _ in 0..seconds {
            self.nodes.iter_mut().flat_map(|node| &mut node.process).for_each(|process| process.run_for(1000));
            self.database.stage.pass(1000);
        }
    }

    fn gateway(&self, node: usize) -> Arc<Gateway> {
        self.nodes[node].process.as_ref().unwrap().gateway().unwrap().clone()
    }

    fn ask<F: Future<Output = ()> + Send + 'static>(&mut self, client: impl FnOnce(Arc<Gateway>) -> F) {
        let client = client(self.gateway(0));
        self.nodes[0].process.as_mut().unwrap().accept(client);
        self.run(1);
    }

    fn append_an_event(&mut self) {
        let read = Data::PayloadRead(PayloadRead { delivery: None, count: 1, purpose: ReadPurpose::Search });
        self.ask(|gateway| async move { gateway.record(None, read, SYSTEM).await.unwrap() });
    }

    fn jump(&mut self) {
        self.nodes.iter().for_each(|node| node.clock_error.store(3 * DAY, Ordering::Relaxed));
        self.run(3);
    }

    fn jumps_after_a_takeover(&mut self) -> usize {
        self.run(12);
        assert!(self.gateway(1).cluster.is_on_duty());
        self.long_jumps(1)
    }

    fn long_jumps(&self, node: usize) -> usize {
        self.gateway(node).registry().keeping.jumps.iter().filter(|jump| jump.to - jump.from > Span::days(1)).count()
    }
}

#[test]
fn a_standby_does_not_trust_what_the_holder_has_not_checked() {
    let mut cluster = Cluster::new();
    cluster.start(1);
    cluster.jump();
    cluster.nodes[0].kill();
    assert_eq!(cluster.jumps_after_a_takeover(), 1);
}

#[test]
fn a_node_without_projections_does_not_trust_the_last_events_time() {
    let mut cluster = Cluster::new();
    cluster.jump();
    cluster.append_an_event();
    cluster.nodes[0].kill();
    cluster.start(1);
    assert_eq!(cluster.jumps_after_a_takeover(), 1);
}

#[test]
fn a_node_that_missed_the_clock_being_put_right_does_not_trust_it_when_it_is_wrong_again() {
    let mut cluster = Cluster::new();
    cluster.nodes[1].clock_error.store(3 * DAY, Ordering::Relaxed);
    cluster.nodes[0].kill();
    cluster.start(1);
    assert_eq!(cluster.jumps_after_a_takeover(), 1);
    cluster.nodes[1].kill();
    cluster.start(0);
    cluster.run(12);
    assert_eq!(cluster.long_jumps(0), 0);
    cluster.nodes[0].kill();
    cluster.start(1);
    assert_eq!(cluster.jumps_after_a_takeover(), 1);
}

#[test]
fn a_jump_that_was_undone_before_any_node_looked_is_found_in_the_log() {
    let mut cluster = Cluster::new();
    cluster.jump();
    cluster.append_an_event();
    cluster.nodes[0].kill();
    cluster.nodes[1].clock_error.store(0, Ordering::Relaxed);
    cluster.start(1);
    assert_eq!(cluster.jumps_after_a_takeover(), 0);
    assert_ne!(cluster.gateway(1).registry().keeping.last_setback(), 0);
}
