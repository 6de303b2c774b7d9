use std::collections::BTreeMap;

use crate::condition::Condition;
use crate::key::Key;
use crate::patterns::Extent;
use crate::{Content, EvalError, Facts, KEYS, Patterns, RuleError};

/// A route's `match`, `exclude` and `when`, as written.
#[derive(Clone, Copy, Debug)]
pub struct RuleText<'a> {
    pub matches: &'a BTreeMap<String, Vec<String>>,
    pub exclude: &'a BTreeMap<String, Vec<String>>,
    pub when: Option<&'a str>,
}

#[derive(Debug)]
pub struct Rule {
    matches: Filter,
    exclude: Option<Filter>,
    when: Option<Condition>,
}

/// What a rule makes of a delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    Matched,
    /// The first part that turns it away: a key of `match`, or `exclude`, or `when`.
    Unmet(&'static str),
    NeedsContent,
}

impl Rule {
    pub fn compile(text: &RuleText) -> Result<Rule, RuleError> {
        Ok(Rule {
            matches: Filter::compile("match", text.matches)?,
            exclude: Some(Filter::compile("exclude", text.exclude)?).filter(|filter| !filter.0.is_empty()),
            when: text.when.map(Condition::compile).transpose().map_err(|error| error.within("when"))?,
        })
    }

    /// Whether `match.source` has this very name as a plain pattern, as a route for `open` deliveries must.
    pub fn names_source(&self, source: &str) -> bool {
        self.matches.0.get(&Key::Source).is_some_and(|patterns| patterns.names(source))
    }

    /// The verdict, if the source, the event and the action settle it without the payload.
    pub fn screen(&self, facts: &Facts) -> Option<bool> {
        let excluded = self.exclude.as_ref().map_or(Some(false), |filter| filter.screen(facts));
        match (self.matches.screen(facts), excluded) {
            (Some(false), _) | (_, Some(true)) => Some(false),
            (Some(true), Some(false)) if self.when.is_none() => Some(true),
            _ => None,
        }
    }

    /// `when` runs only on what `match` and `exclude` let through, so they can guard it.
    pub fn matches(&self, facts: &Facts, content: &Content) -> Result<bool, EvalError> {
        if let Some(verdict) = self.screen(facts) {
            return Ok(verdict);
        }
        let verdict = self.evaluate(facts, content);
        content.within_limits().and(verdict)
    }

    /// The verdict of [`Self::matches`] with its cause. The content is looked at only if it decides.
    pub fn explain(&self, facts: &Facts, content: Option<&Content>) -> Result<Finding, EvalError> {
        let (matches, content) = match (self.screen(facts), content) {
            (Some(verdict), _) => (verdict, None),
            (None, Some(content)) => (self.matches(facts, content)?, Some(content)),
            (None, None) => return Ok(Finding::NeedsContent),
        };
        if matches {
            return Ok(Finding::Matched);
        }
        if let Some(key) = self.matches.first_unmet(facts, content)? {
            return Ok(Finding::Unmet(KEYS[key as usize]));
        }
        let is_excluded = self.exclude.as_ref().map_or(Ok(false), |filter| filter.holds(facts, content))?;
        Ok(Finding::Unmet(if is_excluded { "exclude" } else { "when" }))
    }

    fn evaluate(&self, facts: &Facts, content: &Content) -> Result<bool, EvalError> {
        Ok(self.matches.holds(facts, Some(content))?
            && !self.exclude.as_ref().map_or(Ok(false), |filter| filter.holds(facts, Some(content)))?
            && self.when.as_ref().map_or(Ok(true), |condition| condition.holds(facts, content))?)
    }
}

/// Holds when each of its keys matches one of its patterns.
#[derive(Debug)]
struct Filter(BTreeMap<Key, Patterns>);

impl Filter {
    fn compile(field: &str, lists: &BTreeMap<String, Vec<String>>) -> Result<Filter, RuleError> {
        let compile = |name: &str, list: &[String]| match Key::named(name) {
            None => Err(RuleError::new(format_args!("unknown key; the keys are {}", KEYS.join(", ")))),
            Some(_) if list.is_empty() => Err(RuleError::new("the list is empty")),
            Some(Key::Keyword) => Ok((Key::Keyword, Patterns::compile_for(list, Extent::Anywhere)?)),
            Some(key) => Ok((key, Patterns::compile(list)?)),
        };
        let compiled = lists
            .iter()
            .map(|(name, list)| compile(name, list).map_err(|error| error.within(format!("{field}.{name}"))));
        compiled.collect::<Result<_, _>>().map(Filter)
    }

    fn screen(&self, facts: &Facts) -> Option<bool> {
        let holds = self.holds(facts, None).ok()?;
        (!holds || !self.0.keys().any(|key| key.needs_payload())).then_some(holds)
    }

    fn holds(&self, facts: &Facts, content: Option<&Content>) -> Result<bool, EvalError> {
        Ok(self.first_unmet(facts, content)?.is_none())
    }

    /// Without content, only the keys that need none are tried.
    fn first_unmet(&self, facts: &Facts, content: Option<&Content>) -> Result<Option<Key>, EvalError> {
        for (key, patterns) in self.0.iter().filter(|(key, _)| content.is_some() || !key.needs_payload()) {
            let search = |text: Option<&str>| text.map_or(Ok(false), |text| patterns.search(text));
            if !search(key.read(facts, content))? && !search(key.read_variant(facts, content))? {
                return Ok(Some(*key));
            }
        }
        Ok(None)
    }
}
