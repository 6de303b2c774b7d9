//! GitHub's and Gitea's events, and the generic message for all others. `Content` gives Gitea's in GitHub's shape.

mod kinds;

use hookledger_routing::{Content, Facts};
use kinds::{Kind, Paths};

use crate::message::*;
use crate::text::line;

/// The rest is a click away.
const EXCERPT: usize = 600;
const COMMITS: usize = 5;
const COMMIT_SUBJECT: usize = 100;
const SHORT_HASH: usize = 7;
const WORD: usize = 64;

pub(crate) fn is_forge(facts: &Facts) -> bool {
    matches!(facts.provider, "github" | "gitea" | "forgejo")
}

pub(crate) fn message(facts: &Facts, content: &Content) -> Message {
    let known = content.event().filter(|_| is_forge(facts)).and_then(|event| Some((event, kinds::of(event)?)));
    let mut message = match known {
        Some((event, kind)) => particular(event, &kind, facts, content),
        None => generic(facts, content),
    };
    message.link = message.link.or_else(|| Link::new(content.at("repository.html_url")?));
    message.author = Author::new(content.actor(), content.at("sender.html_url"), content.at("sender.avatar_url"));
    message.footer = line(facts.source, NAME);
    // Last, since a very long list uses up the work that reading a payload may take.
    if matches!(known, Some(("push", _))) {
        list_commits(&mut message, content);
    }
    message
}

fn first<'a>(content: &'a Content, paths: Paths) -> impl Iterator<Item = &'a str> {
    paths.split_whitespace().filter_map(|path| content.at(path))
}

fn generic(facts: &Facts, content: &Content) -> Message {
    let words = [facts.event.or(Some("Delivery")), facts.action].into_iter().flatten();
    let words: Vec<_> = words.map(|word| line(word, WORD)).filter(|word| !word.is_empty()).collect();
    let title = if words.is_empty() { "Delivery".into() } else { words.join(" ") };
    let mut message = Message::new(Form::Generic, content.repo(), &title, GRAY);
    message.add_field(Some("Delivery"), Some(facts.id), false);
    message
}

fn particular(event: &str, kind: &Kind, facts: &Facts, content: &Content) -> Message {
    let find = |paths| first(content, paths).next();
    let state = state(event, kind, facts.action, content).map(|state| line(state, WORD).to_lowercase());
    let is_tag = content.at("ref_type") == Some("tag") || find("ref").is_some_and(|own| own.starts_with("refs/tags/"));
    let mut title = String::from(match (event, state.as_deref()) {
        ("push" | "create" | "delete", _) if is_tag => "Tag",
        ("push", Some(_)) => "Branch",
        _ => kind.noun,
    });
    title.extend(find(kind.number).map(|number| format!(" #{}", line(number, WORD))));
    title.extend(state.as_deref().map(|state| format!(" {}", in_words(state))));
    title.extend(find(kind.subject).map(|subject| format!(": {}", line(shortened(subject), NAME))));

    let color = match state.as_deref() {
        Some("created" | "reopened" | "appeared_in_branch") if event.ends_with("_alert") => ORANGE,
        state => color(state.unwrap_or_default()),
    };
    let place = content.repo().or_else(|| content.at("organization.login"));
    let mut message = Message::new(Form::Forge, place, &title, color);
    message.link = first(content, kind.link).find_map(Link::new);
    // A label or a lock does not repeat the whole description, and what was deleted is not spread further.
    let is_news = matches!(facts.action, None | Some("opened" | "created" | "published" | "submitted" | "reviewed"));
    if is_news || event.starts_with("workflow_") || event == "check_run" {
        message.add_text(find(kind.text).unwrap_or_default(), EXCERPT);
    }
    let branch = ("Branch", content.branch().filter(|_| kind.subject != "ref"));
    for (name, value) in [branch].into_iter().chain(kind.fields.iter().map(|(name, paths)| (*name, find(paths)))) {
        if let Some(value) = value {
            message.add_field(Some(name), Some(shortened(value)), true);
        }
    }
    message
}

fn state<'a>(event: &str, kind: &Kind, action: Option<&'a str>, content: &'a Content) -> Option<&'a str> {
    let is = |path| content.at(path) == Some("true");
    // Gitea says so only by a hash of zeros.
    let is_gone = || is("deleted") || content.at("after").is_some_and(|hash| hash.bytes().all(|digit| digit == b'0'));
    match (event, action) {
        ("pull_request", Some("closed")) if is("pull_request.merged") => Some("merged"),
        ("push", _) if is_gone() => Some("deleted"),
        ("push", _) if is("forced") => Some("force-pushed"),
        ("push", _) if content.at("ref").is_some_and(|name| name.starts_with("refs/tags/")) => Some("pushed"),
        ("create" | "fork", _) => Some("created"),
        ("delete", _) => Some("deleted"),
        ("star", Some("created")) => Some("added"),
        ("star", Some("deleted")) => Some("removed"),
        (_, Some("rerequested" | "requested_action" | "dismissed" | "edited")) => action,
        _ => first(content, kind.state).next().or(action),
    }
}

fn in_words(state: &str) -> String {
    match state {
        "success" => "succeeded".into(),
        "failure" => "failed".into(),
        "synchronize" | "synchronized" => "updated".into(),
        _ => state.replace('_', " "),
    }
}

fn color(state: &str) -> u32 {
    match state {
        "opened" | "reopened" | "success" | "approved" | "published" | "released" | "fixed" | "answered" => GREEN,
        "failure" | "error" | "timed_out" | "startup_failure" | "changes_requested" | "force-pushed" => RED,
        "queued" | "requested" | "pending" | "waiting" | "in_progress" | "action_required" => YELLOW,
        "closed" | "deleted" | "removed" | "cancelled" | "skipped" | "dismissed" | "neutral" | "stale" => GRAY,
        "merged" => PURPLE,
        _ => BLUE,
    }
}

/// A commit's hash or a ref as people write it, and anything else as it is.
fn shortened(text: &str) -> &str {
    if matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return &text[..SHORT_HASH];
    }
    text.strip_prefix("refs/heads/").or_else(|| text.strip_prefix("refs/tags/")).unwrap_or(text)
}

fn list_commits(message: &mut Message, content: &Content) {
    // Gitea lists only the latest few.
    let stated = content.at("total_commits").and_then(|total| total.parse().ok());
    let listed = content.count("commits");
    for index in 0..listed.min(COMMITS) {
        let at = |key| content.at(&format!("commits.{index}.{key}"));
        let Some(hash) = at("id") else { continue };
        let mut text = line(at("message").and_then(|text| text.lines().next()).unwrap_or_default(), COMMIT_SUBJECT);
        text.extend(at("author.name").map(|name| format!(" – {}", line(name, WORD))));
        message.lines.push(Line { label: line(shortened(hash), WORD), link: at("url").and_then(Link::new), text });
    }
    let more = listed.max(stated.unwrap_or(0)) - message.lines.len();
    if more > 0 {
        message.add_text(&format!("… and {more} more"), WORD);
    }
}
