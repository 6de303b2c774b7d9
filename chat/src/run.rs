//! Workflow runs, jobs and check runs, whose events share one message.

use hookledger_routing::{Content, Facts};

use crate::forge::is_forge;
use crate::message::NAME;
use crate::text::line;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    /// The same for every event of one attempt at one run.
    pub name: String,
    /// 0 while queued, 1 once begun and 2 once completed. A message never goes back.
    pub stage: u8,
}

impl Run {
    /// Whether the payload has to be read to find out.
    pub fn may_be_in(facts: &Facts) -> bool {
        is_forge(facts)
            && matches!(facts.event, Some("workflow_run" | "workflow_job" | "check_run"))
            // These are what a person did about a run that has ended.
            && !matches!(facts.action, Some("rerequested" | "requested_action"))
    }

    pub fn of(facts: &Facts, content: &Content) -> Option<Self> {
        let event = facts.event.filter(|_| Self::may_be_in(facts))?;
        let own = |key| content.at(&format!("{event}.{key}"));
        let repository = content.at("repository.id").or_else(|| content.repo());
        let parts = [Some(event), repository, Some(own("id")?), own("run_attempt")];
        let stage = match own("status").or(facts.action) {
            Some("completed") => 2,
            Some("in_progress" | "waiting") => 1,
            _ => 0,
        };
        Some(Self { name: parts.map(|part| line(part.unwrap_or_default(), NAME)).join("\n"), stage })
    }
}
