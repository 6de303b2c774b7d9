//! Backups of a running ledger.

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
