//! What a sender wrote may be logged in clear only if it looks like a label or an id: the log is never erased.

pub const MAX_LABEL_BYTES: usize = 100;
const MAX_COMMAND_CHARACTERS: usize = 32;
const MAX_HOOK_NAME_WORDS: usize = 3;

/// Whether the text can be an event type or an action.
pub fn is_label(text: &str) -> bool {
    text.len() <= MAX_LABEL_BYTES && (is_made_of(text, b"._-:/[]") || is_hook_name(text) || is_command(text))
}

/// Whether the text can be an id that a machine made.
pub fn is_plain_id(text: &str) -> bool {
    is_made_of(text, b"._-:{}")
}

fn is_made_of(text: &str, punctuation: &[u8]) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || punctuation.contains(&byte))
}

/// GitLab's, such as `Merge Request Hook`.
fn is_hook_name(text: &str) -> bool {
    text.strip_suffix(" Hook")
        .is_some_and(|name| is_made_of(name, b" ") && name.split(' ').count() <= MAX_HOOK_NAME_WORDS)
}

/// Slack's slash commands, which may be in any script.
fn is_command(text: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|letter| letter.is_alphanumeric() || matches!(letter, '-' | '_'));
    text.chars().count() <= MAX_COMMAND_CHARACTERS && text.strip_prefix('/').is_some_and(is_name)
}
