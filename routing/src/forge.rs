//! Where GitHub keeps things, and how Gitea and its fork Forgejo differ.

use std::sync::Arc;

use crate::json::{Json, Kind};

type Path = &'static [&'static str];

pub(crate) fn github_event<'a>(provider: &str, event: Option<&'a str>) -> Option<&'a str> {
    match (provider, event) {
        ("gitea" | "forgejo", Some("pull_request_comment")) => Some("pull_request_review_comment"),
        _ => event,
    }
}

/// Where an event may name its branch, best first.
pub(crate) fn branch_paths(event: &str) -> &'static [Path] {
    match event {
        "push" | "create" | "delete" => &[&["ref"]],
        "workflow_run" => &[&["workflow_run", "head_branch"]],
        "workflow_job" => &[&["workflow_job", "head_branch"]],
        "check_suite" => &[&["check_suite", "head_branch"]],
        "deployment" | "deployment_status" => &[&["deployment", "ref"]],
        "code_scanning_alert" => {
            &[&["alert", "most_recent_instance", "ref"], &["ref"], &["alert", "instances", "0", "ref"]]
        }
        _ if event.starts_with("pull_request") => &[&["pull_request", "head", "ref"]],
        _ => &[],
    }
}

/// Gives a Gitea payload the fields that GitHub's would have, where it lacks them.
pub(crate) fn in_github_shape(provider: &str, github_event: Option<&str>, body: Arc<Json>) -> Arc<Json> {
    // The object, the key that GitHub has in it, and where Gitea keeps the value.
    let aliases: &[(Path, &str, Path)] = match (provider, github_event) {
        ("gitea" | "forgejo", Some("push")) => &[(&[], "compare", &["compare_url"]), (&[], "sender", &["pusher"])],
        ("gitea" | "forgejo", Some("pull_request_review_comment")) => {
            &[(&[], "pull_request", &["issue"]), (&["comment"], "position", &["comment", "line"])]
        }
        ("gitea" | "forgejo", Some("commit_comment")) => &[(&["comment"], "commit_id", &["commit_id"])],
        _ => &[],
    };
    aliases
        .iter()
        .fold(body, |body, (object, key, value)| with_alias(&body, object, key, value).map_or(body, Json::new))
}

fn with_alias(body: &Json, object: Path, key: &str, value: Path) -> Option<String> {
    let object = body.find(object).filter(|object| matches!(object.kind(), Kind::Object))?;
    if object.get(key).is_some_and(|present| !matches!(present.kind(), Kind::Null)) {
        return None;
    }
    Some(object.with_member(key, body.find(value)?))
}
