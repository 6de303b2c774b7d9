use http::HeaderName;

use crate::key::Key;
use crate::limits::MAX_PATTERN_BYTES;
use crate::{Content, Facts, RuleError};

/// A target's `order_by`: where to find the key within which deliveries keep their order.
#[derive(Clone, Debug)]
pub struct OrderKey(Place);

#[derive(Clone, Debug)]
enum Place {
    Key(Key),
    Header(HeaderName),
    Body(Vec<String>),
}

impl OrderKey {
    /// Takes a filter key, `headers.x-name`, a JSON pointer, or a dotted path with or without `body.`.
    pub fn compile(text: &str) -> Result<OrderKey, RuleError> {
        if text.len() > MAX_PATTERN_BYTES {
            return Err(RuleError::new(format_args!("longer than {MAX_PATTERN_BYTES} bytes")).within("order_by"));
        }
        place(text).map(OrderKey).map_err(|cause| RuleError::new(cause).within(format_args!("order_by `{text}`")))
    }

    /// None when it is absent, empty, null, an object or an array.
    pub fn of(&self, facts: &Facts, content: &Content) -> Option<String> {
        match &self.0 {
            Place::Key(key) => key.read(facts, Some(content)).map(str::to_owned),
            Place::Header(name) => content.headers().remove(name.as_str()).filter(|value| !value.is_empty()),
            Place::Body(path) => content.body().find(path)?.scalar().map(str::to_owned),
        }
    }
}

fn place(text: &str) -> Result<Place, &'static str> {
    if let Some(key) = Key::named(text) {
        return if key == Key::Keyword { Err("a keyword is not a field") } else { Ok(Place::Key(key)) };
    }
    if let Some(name) = text.strip_prefix("headers.") {
        return name.parse().map(Place::Header).map_err(|_| "not a header name");
    }
    if let Some(pointer) = text.strip_prefix('/') {
        if pointer.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1'])) {
            return Err("in a JSON pointer, `~` is written `~0`");
        }
        return Ok(Place::Body(pointer.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()));
    }
    let steps: Vec<String> = text.strip_prefix("body.").unwrap_or(text).split('.').map(str::to_owned).collect();
    let is_name = |step: &String| {
        !step.is_empty() && step.chars().all(|letter| letter.is_alphanumeric() || "_-".contains(letter))
    };
    if steps.iter().all(is_name) {
        Ok(Place::Body(steps))
    } else {
        Err("a path is names and indexes joined by dots; use a JSON pointer for other keys")
    }
}
