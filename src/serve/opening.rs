//! Opening the ledger, and waiting for what is only away or busy.

use std::fs::TryLockError;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use hookledger_actors::{Ledger, OpenError};
use hookledger_store::{AppendError, SealError, StoreError};

use super::Node;
use super::sockets::Listening;
use crate::config::Config;
use crate::folders::{Folders, Opened};

const STORE_RETRY: Duration = Duration::from_secs(1);
const LOCK_RETRY: Duration = Duration::from_millis(100);
/// After folding for this long, connections are accepted: more of them fit here than in a socket's queue.
const QUICK_FOLD: Duration = Duration::from_secs(3);

/// A database that is away is waited for, with the probes answering and webhooks getting a 503. With inherited sockets
/// so is a process that has the data folder, which may be serving those very sockets until it has stopped.
pub async fn open_when_there(
    node: &Node,
    listening: &Listening,
    folders: &Folders,
    config: &Config,
) -> anyhow::Result<(Opened, Ledger)> {
    let mut attempt = 0_u64;
    loop {
        attempt += 1;
        let (awaited, pause, error) = match open(node, listening, folders, config) {
            Err(error) if is_away(&error) && !folders.is_embedded() => {
                node.is_store_away.store(true, Ordering::Relaxed);
                listening.accept();
                ("the store", STORE_RETRY, error)
            }
            Err(error) if is_locked(&error) && listening.is_inherited => ("the data folder", LOCK_RETRY, error),
            opened => return opened,
        };
        if attempt.is_power_of_two() {
            tracing::error!(error = format!("{error:#}"), attempt, "waiting for {awaited}");
        }
        tokio::time::sleep(pause).await;
    }
}

fn open(node: &Node, listening: &Listening, folders: &Folders, config: &Config) -> anyhow::Result<(Opened, Ledger)> {
    let (opened, environment) = (folders.open()?, Some(config.environment.as_str()));
    node.is_store_away.store(false, Ordering::Relaxed);
    let (store, keyring, began) = (opened.store.clone(), opened.keyring.clone(), Instant::now());
    let ledger = Ledger::open(store, keyring, &folders.projections(), environment, &mut |_| {
        if began.elapsed() >= QUICK_FOLD {
            listening.accept();
        }
    });
    // Whatever the failure was called, it is the store's if that has gone away meanwhile.
    ledger.is_err().then(|| opened.store.head()).transpose()?;
    Ok((opened, ledger?))
}

fn is_away(error: &anyhow::Error) -> bool {
    match error.downcast_ref() {
        Some(OpenError::Store(error) | OpenError::Keys(SealError::Store(error))) => {
            matches!(error, StoreError::Unavailable(_))
        }
        Some(OpenError::Create(AppendError::Unknown(_))) => true,
        _ => matches!(error.downcast_ref(), Some(StoreError::Unavailable(_))),
    }
}

fn is_locked(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(StoreError::Locked(_)))
        || matches!(error.downcast_ref(), Some(TryLockError::WouldBlock))
        || matches!(error.downcast_ref(), Some(OpenError::Projections(error)) if error.is_locked())
}
