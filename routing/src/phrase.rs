use regex_automata::meta::Regex;

use crate::{Content, RuleError};

/// Text to look for in payloads, in any letter case. Unlike in a `keyword`, no character of it is special.
pub struct Phrase(Regex);

impl Phrase {
    pub fn new(text: &str) -> Result<Phrase, RuleError> {
        Regex::new(&format!("(?i){}", regex_syntax::escape(text))).map(Phrase).map_err(RuleError::new)
    }

    pub fn is_in(&self, content: &Content) -> bool {
        self.0.is_match(content.text()) || content.unescaped().is_some_and(|text| self.0.is_match(text))
    }
}
