//! KurrentDB as a gateway's store: the stand-in, or the real server that `HOOKLEDGER_TEST_KURRENTDB` names.

use std::net::SocketAddr;

use hookledger_stand_in::{Mode, REAL_SERVER_VARIABLE, S3, StandIn, with_new_stream};
use tempfile::TempDir;

use super::{Database, Log, fresh_id};

pub struct Kurrent {
    stand_in: StandIn,
    url: String,
    /// None where sealed parts go to S3.
    folders: Option<TempDir>,
}

impl Kurrent {
    /// A real server is used only by tests that do it no harm.
    pub fn start(is_in_s3: bool, is_safe_from_harm: bool) -> Self {
        let stand_in = StandIn::start();
        let real_url = std::env::var(REAL_SERVER_VARIABLE).ok().filter(|_| is_safe_from_harm);
        let folders = (!is_in_s3).then(|| TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        Self { url: real_url.unwrap_or_else(|| stand_in.url()), stand_in, folders }
    }
}

impl Database for Kurrent {
    fn address(&self) -> SocketAddr {
        let address = self.url.split(['/', '@', '?']).find_map(|piece| piece.parse().ok());
        address.expect("a test that cuts connections needs the server's address and port in its URL")
    }

    fn new_log(&self) -> Log {
        let sealed = match &self.folders {
            Some(folders) => folders.path().join(fresh_id()).display().to_string(),
            None => S3::shared().new_place(),
        };
        [("HOOKLEDGER_STORE".into(), with_new_stream(&self.url)), ("HOOKLEDGER_SEALED".into(), sealed)].into()
    }

    fn crash(&self) {
        self.stand_in.set_mode(Mode::Stopped);
    }

    fn start_again(&self) {
        self.stand_in.set_mode(Mode::Serving);
    }
}
