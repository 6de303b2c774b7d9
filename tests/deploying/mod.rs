//! The files in `deploy/`, the compose file and the Dockerfile. No test builds or runs a container.

mod alerts;
mod compose;
mod systemd;
mod upgrading;

use std::path::{Path, PathBuf};

fn project_file(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn project_text(relative: &str) -> String {
    std::fs::read_to_string(project_file(relative)).unwrap()
}
