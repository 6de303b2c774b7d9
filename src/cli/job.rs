//! Replays and erasures of a filter, which run in the gateway.

use std::time::Duration;

use serde_json::Value;

use super::client::{Api, ApiError, insist};
use super::output::{plain, progress_bar};

/// The gateway counts before it answers, and with `--contains` that reads every payload.
pub const TIMEOUT: Duration = Duration::from_secs(3600);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

pub fn count(job: &Value, field: &str) -> u64 {
    job[field].as_u64().unwrap_or_default()
}

/// Watches a job of `collection` to its end. The counts in `done` add up to how far it is.
pub async fn follow(api: &Api, collection: &str, mut job: Value, done: [&str; 2]) -> Result<Value, ApiError> {
    let (bar, path) = (progress_bar(count(&job, "total")), format!("{collection}/{}", plain(&job["id"])));
    let mut pause = FIRST_PAUSE;
    while job["state"] == "running" {
        bar.set_position(done.iter().map(|field| count(&job, field)).sum());
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
        job = insist(async || api.get(&path).await).await?;
    }
    Ok(job)
}
