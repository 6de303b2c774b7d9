use std::fmt::Display;

/// A message quotes at most this many characters of what was written.
const MAX_QUOTED_CHARACTERS: usize = 200;

/// Why a rule cannot be saved. It prints as one line, without control characters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RuleError(String);

impl RuleError {
    pub(crate) fn new(cause: impl Display) -> RuleError {
        RuleError(printable(&cause.to_string()))
    }

    pub(crate) fn in_pattern(pattern: &str, cause: impl Display) -> RuleError {
        RuleError::new(cause).within(format_args!("pattern `{pattern}`"))
    }

    pub(crate) fn within(self, place: impl Display) -> RuleError {
        RuleError(format!("{}: {}", printable(&place.to_string()), self.0))
    }
}

fn printable(text: &str) -> String {
    let mut shown = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == MAX_QUOTED_CHARACTERS => return shown + "…",
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}

/// Why a rule failed on one delivery. It goes in the permanent log, so it holds nothing from the payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum EvalError {
    #[error("the payload is too deep or has too many values for the rule to read")]
    PayloadTooComplex,
    #[error("the text is too long to search with this glob or regular expression")]
    PatternTooCostly,
    #[error("`when` read a field that is not there; guard it with has()")]
    ConditionMissingField,
    #[error("`when` gave something other than true or false")]
    ConditionNotBoolean,
    #[error("`when` looped over, read or built too much")]
    ConditionTooCostly,
    #[error("`when` met a value that its operator or function does not take")]
    ConditionFailed,
    #[error("the template looped over or built too much")]
    TemplateTooCostly,
    #[error("the template's output is too large")]
    TemplateTooLarge,
    #[error("the template's output is not JSON")]
    TemplateNotJson,
    #[error("the template met a value that its operator or filter does not take")]
    TemplateFailed,
}

impl EvalError {
    pub fn code(self) -> &'static str {
        match self {
            Self::PayloadTooComplex => "payload_too_complex",
            Self::PatternTooCostly => "pattern_too_costly",
            Self::ConditionMissingField => "condition_missing_field",
            Self::ConditionNotBoolean => "condition_not_boolean",
            Self::ConditionTooCostly => "condition_too_costly",
            Self::ConditionFailed => "condition_failed",
            Self::TemplateTooCostly => "template_too_costly",
            Self::TemplateTooLarge => "template_too_large",
            Self::TemplateNotJson => "template_not_json",
            Self::TemplateFailed => "template_failed",
        }
    }
}
