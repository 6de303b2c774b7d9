//! Erasure and retention.

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
