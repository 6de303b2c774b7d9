//! The furthest that this process has seen the database get, which it must never fall behind.

use hookledger_store::KeyId;
use parking_lot::Mutex;
use tokio::sync::watch;

/// The arguments of `hookledger.remembers`. A database that has these has everything that was committed before them.
#[derive(Clone, Copy, Default)]
pub struct Landmarks {
    pub position: i64,
    pub batch: i64,
    /// Parts may be about to be sealed with it, though no event has come after it.
    pub key: Option<KeyId>,
}

#[derive(Default)]
pub struct Seen {
    landmarks: Mutex<Landmarks>,
    pub head: watch::Sender<u64>,
}

impl Seen {
    pub fn landmarks(&self) -> Landmarks {
        *self.landmarks.lock()
    }

    pub fn note_event(&self, position: i64, batch: i64) {
        let mut landmarks = self.landmarks.lock();
        if position > landmarks.position {
            (landmarks.position, landmarks.batch) = (position, batch);
            self.head.send_replace(position.cast_unsigned());
        }
    }

    pub fn note_key(&self, id: KeyId) {
        self.landmarks.lock().key = Some(id);
    }
}
