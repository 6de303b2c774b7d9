//! The nodes that share the log.

use super::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
