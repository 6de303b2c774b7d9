//! Where each forge event keeps the parts of its message.

/// Dotted paths into the payload, with spaces between. The first that has a value counts.
pub(super) type Paths = &'static str;

#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub noun: &'static str,
    pub number: Paths,
    /// What happened, where that says more than the action.
    pub state: Paths,
    pub subject: Paths,
    pub link: Paths,
    pub text: Paths,
    pub fields: &'static [(&'static str, Paths)],
}

const fn kind(noun: &'static str, subject: Paths, link: Paths, text: Paths) -> Kind {
    Kind { noun, number: "", state: "", subject, link, text, fields: &[] }
}

impl Kind {
    const fn number(self, number: Paths) -> Self {
        Self { number, ..self }
    }

    const fn state(self, state: Paths) -> Self {
        Self { state, ..self }
    }

    const fn fields(self, fields: &'static [(&'static str, Paths)]) -> Self {
        Self { fields, ..self }
    }

    /// A comment on this kind of thing.
    const fn comment(self, noun: &'static str) -> Self {
        let fields = &[("File", "comment.path"), ("Line", "comment.line")];
        Self { noun, link: "comment.html_url", text: "comment.body review.content", fields, ..self }
    }
}

const TRIAGE: &[(&str, Paths)] = &[
    ("Label", "label.name"),
    ("Assignee", "assignee.login"),
    ("Reviewer", "requested_reviewer.login requested_team.name"),
    ("Milestone", "milestone.title"),
    ("Into", "pull_request.base.ref"),
    ("Category", "discussion.category.name"),
];
const PULL_REQUEST: Kind = kind("Pull request", "pull_request.title", "pull_request.html_url", "pull_request.body")
    .number("pull_request.number number")
    .fields(TRIAGE);
const ISSUE: Kind = kind("Issue", "issue.title", "issue.html_url", "issue.body").number("issue.number").fields(TRIAGE);
const DISCUSSION: Kind = kind("Discussion", "discussion.title", "discussion.html_url", "discussion.body")
    .number("discussion.number")
    .fields(TRIAGE);
const DEPLOYMENT: Kind = kind(
    "Deployment",
    "deployment_status.environment deployment.environment",
    "deployment_status.log_url deployment_status.target_url",
    "deployment_status.description deployment.description",
)
.state("deployment_status.state");

pub(super) fn of(event: &str) -> Option<Kind> {
    conversation(event).or_else(|| automation(event)).or_else(|| repository(event))
}

fn conversation(event: &str) -> Option<Kind> {
    Some(match event {
        "pull_request" => PULL_REQUEST,
        "pull_request_review" => {
            kind("Review of pull request", PULL_REQUEST.subject, "review.html_url", "review.body review.content")
                .number(PULL_REQUEST.number)
                .state("review.state")
        }
        "pull_request_review_comment" => PULL_REQUEST.comment("Review comment on pull request"),
        "issues" => ISSUE,
        "issue_comment" => ISSUE.comment("Comment on"),
        "discussion" => DISCUSSION,
        "discussion_comment" => DISCUSSION.comment("Comment on discussion"),
        "commit_comment" => kind("", "comment.commit_id", "", "").comment("Commit comment"),
        _ => return None,
    })
}

fn automation(event: &str) -> Option<Kind> {
    Some(match event {
        "workflow_run" => kind(
            "Workflow run",
            "workflow_run.name workflow.name",
            "workflow_run.html_url",
            "workflow_run.display_title",
        )
        .number("workflow_run.run_number")
        .state("workflow_run.conclusion workflow_run.status")
        .fields(&[("Commit", "workflow_run.head_sha"), ("Attempt", "workflow_run.run_attempt")]),
        "workflow_job" => kind("Job", "workflow_job.name", "workflow_job.html_url", "")
            .state("workflow_job.conclusion workflow_job.status")
            .fields(&[("Workflow", "workflow_job.workflow_name"), ("Commit", "workflow_job.head_sha")]),
        "check_run" => kind(
            "Check",
            "check_run.name",
            "check_run.html_url check_run.details_url",
            "check_run.output.title check_run.output.summary",
        )
        .state("check_run.conclusion check_run.status")
        .fields(&[("Commit", "check_run.head_sha")]),
        "check_suite" => kind("Check suite", "check_suite.app.name", "", "")
            .state("check_suite.conclusion check_suite.status")
            .fields(&[("Commit", "check_suite.head_sha")]),
        "status" => kind("Status", "context", "target_url commit.html_url", "description")
            .state("state")
            .fields(&[("Commit", "sha")]),
        "deployment" | "deployment_status" => DEPLOYMENT,
        "code_scanning_alert" => kind(
            "Code scanning alert",
            "alert.rule.description alert.rule.id",
            "alert.html_url",
            "alert.most_recent_instance.message.text",
        )
        .number("alert.number")
        .fields(&[("Severity", "alert.rule.security_severity_level alert.rule.severity"), ("Tool", "alert.tool.name")]),
        "dependabot_alert" => kind("Dependabot alert", "alert.security_advisory.summary", "alert.html_url", "")
            .number("alert.number")
            .fields(&[
                ("Severity", "alert.security_advisory.severity"),
                ("Package", "alert.dependency.package.name"),
                ("Fixed in", "alert.security_vulnerability.first_patched_version.identifier"),
            ]),
        _ => return None,
    })
}

fn repository(event: &str) -> Option<Kind> {
    Some(match event {
        "push" => kind("Push", "ref", "compare", ""),
        "create" | "delete" => kind("Branch", "ref", "", ""),
        "ping" => kind("Ping", "zen", "", ""),
        "release" => kind("Release", "release.name release.tag_name", "release.html_url", "release.body"),
        "star" => kind("Star", "", "", "").fields(&[("Stars", "repository.stargazers_count repository.stars_count")]),
        "fork" => kind("Fork", "forkee.full_name", "forkee.html_url", ""),
        "member" => kind("Collaborator", "member.login", "", ""),
        "label" => kind("Label", "label.name", "", "label.description"),
        "milestone" => kind("Milestone", "milestone.title", "milestone.html_url", "milestone.description")
            .number("milestone.number"),
        "repository" => kind("Repository", "", "", "repository.description")
            .fields(&[("Former name", "changes.repository.name.from")]),
        _ => return None,
    })
}
