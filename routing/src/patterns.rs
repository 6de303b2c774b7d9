//! Lists of plain, glob and `/regex/` patterns, which ignore case.

use regex_automata::meta::Regex;
use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Hir, HirKind};

use crate::limits::{MAX_COMPILED_BYTES, MAX_PATTERN_BYTES, MAX_PATTERNS, MAX_SEARCH_STEPS};
use crate::{EvalError, RuleError};

/// Compiling recurses once per level.
const MAX_REGEX_NESTING: u32 = 32;

/// Matches what any of its patterns matches.
#[derive(Clone, Debug, Default)]
pub struct Patterns {
    plain: Vec<String>,
    regexes: Vec<Regex>,
    /// The most steps that one byte of text can cost.
    width: usize,
}

/// Whether plain patterns and globs must cover the whole text. A regular expression anchors itself or not.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    Anywhere,
}

impl Patterns {
    /// An empty list matches nothing.
    pub fn compile(patterns: &[String]) -> Result<Patterns, RuleError> {
        Patterns::compile_for(patterns, Extent::Whole)
    }

    pub(crate) fn compile_for(patterns: &[String], extent: Extent) -> Result<Patterns, RuleError> {
        if patterns.len() > MAX_PATTERNS {
            return Err(RuleError::new(format_args!("more than {MAX_PATTERNS} patterns")));
        }
        let mut compiled = Patterns::default();
        for pattern in patterns {
            compiled.add(pattern, extent).map_err(|cause| RuleError::in_pattern(pattern, cause))?;
        }
        Ok(compiled)
    }

    /// One regular expression as CEL reads it: without slashes, and minding case.
    pub(crate) fn exact_regex(pattern: &str) -> Result<Patterns, RuleError> {
        let mut compiled = Patterns::default();
        compiled.width = compiled.add_regex(pattern).map_err(|cause| RuleError::in_pattern(pattern, cause))?;
        Ok(compiled)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.names(text) || self.regexes.iter().any(|regex| regex.is_match(text))
    }

    /// As `matches`, for text whose length a sender chose.
    pub(crate) fn search(&self, text: &str) -> Result<bool, EvalError> {
        if self.search_steps(text) > MAX_SEARCH_STEPS {
            return Err(EvalError::PatternTooCostly);
        }
        Ok(self.matches(text))
    }

    pub(crate) fn search_steps(&self, text: &str) -> usize {
        self.width.saturating_mul(text.len())
    }

    /// Whether a plain pattern is this text.
    pub(crate) fn names(&self, text: &str) -> bool {
        self.plain.iter().any(|name| fold_case(name).eq(fold_case(text)))
    }

    pub(crate) fn compiled_bytes(&self) -> usize {
        self.regexes.iter().map(Regex::memory_usage).sum()
    }

    fn add(&mut self, pattern: &str, extent: Extent) -> Result<(), String> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(format!("it is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        let regex = pattern.strip_prefix('/').and_then(|rest| rest.strip_suffix('/').or(rest.strip_suffix("/i")));
        if regex.unwrap_or(pattern).is_empty() {
            return Err("it is empty".to_owned());
        }
        match regex {
            Some(regex) => self.width += self.add_regex(&format!("(?i){regex}"))?,
            None if pattern.contains(['*', '?']) => self.width += self.add_regex(&glob_as_regex(pattern, extent))?,
            None if extent == Extent::Whole => self.plain.push(pattern.to_owned()),
            // The search for a plain word has no slow case, so it adds no width.
            None => _ = self.add_regex(&glob_as_regex(pattern, extent))?,
        }
        Ok(())
    }

    /// Returns its width.
    fn add_regex(&mut self, regex: &str) -> Result<usize, String> {
        let tree =
            ParserBuilder::new().nest_limit(MAX_REGEX_NESTING).build().parse(regex).map_err(|error| match error {
                regex_syntax::Error::Parse(error) => error.kind().to_string(),
                regex_syntax::Error::Translate(error) => error.kind().to_string(),
                other => other.to_string(),
            })?;
        let settings = Regex::config().nfa_size_limit(Some(MAX_COMPILED_BYTES));
        let regex = (Regex::builder().configure(settings).build_from_hir(&tree).ok())
            .filter(|regex| self.compiled_bytes() + regex.memory_usage() <= MAX_COMPILED_BYTES)
            .ok_or_else(|| format!("with it the patterns compile to more than {MAX_COMPILED_BYTES} bytes"))?;
        self.regexes.push(regex);
        Ok(width(&tree))
    }
}

/// Going through upper case makes `ς` and `σ` the same.
fn fold_case(text: &str) -> impl Iterator<Item = char> {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// Only `*` and `?` are special, so that `dependabot[bot]` and `[skip ci]` mean what they say.
fn glob_as_regex(glob: &str, extent: Extent) -> String {
    let between_stars = |part: &str| part.split('?').map(regex_syntax::escape).collect::<Vec<_>>().join(".");
    let translated = glob.split('*').map(between_stars).collect::<Vec<_>>().join(".*");
    if extent == Extent::Whole { format!(r"(?is)\A{translated}\z") } else { format!("(?is){translated}") }
}

/// The number of places in the expression at which a search can stand at once.
fn width(tree: &Hir) -> usize {
    match tree.kind() {
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Repetition(repetition) => {
            width(&repetition.sub).saturating_mul(repetition.max.unwrap_or(repetition.min).max(1) as usize)
        }
        kind => kind.subs().iter().map(width).fold(0, usize::saturating_add).max(1),
    }
    .min(MAX_SEARCH_STEPS)
}
