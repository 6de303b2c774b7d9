use std::collections::BTreeMap;

use hookledger_routing::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

pub struct Delivery {
    pub facts: Facts<'static>,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Delivery {
    pub fn new(provider: &'static str, event: &str, body: impl AsRef<[u8]>) -> Delivery {
        let event = Some(&*event.to_owned().leak());
        let headers = [("X-Team", "Blue"), ("via", "a"), ("via", "b")];
        Delivery {
            facts: Facts { id: "id-1", source: "forge", provider, event, action: Some("opened") },
            headers: headers.map(|(name, value)| (name.to_owned(), value.to_owned())).to_vec(),
            body: body.as_ref().to_vec(),
        }
    }

    pub fn of(body: impl AsRef<[u8]>) -> Delivery {
        Delivery::new("github", "push", body)
    }

    pub fn content(&self) -> Content<'_> {
        Content::new(self.facts.provider, self.facts.event, &self.headers, &self.body)
    }

    #[track_caller]
    pub fn verdict(&self, route: Value) -> Result<bool, EvalError> {
        rule(route).unwrap().matches(&self.facts, &self.content())
    }

    #[track_caller]
    pub fn has(&self, key: &str, pattern: &str) -> bool {
        self.verdict(json!({"match": {key: [pattern]}})).unwrap()
    }

    #[track_caller]
    pub fn when(&self, condition: &str) -> Result<bool, EvalError> {
        self.verdict(json!({"when": condition}))
    }

    #[track_caller]
    pub fn key(&self, order_by: &str) -> Option<String> {
        OrderKey::compile(order_by).unwrap().of(&self.facts, &self.content())
    }

    #[track_caller]
    pub fn render(&self, template: &str) -> Result<String, EvalError> {
        let output = Template::compile(template).unwrap().render(&self.facts, &self.content())?;
        Ok(String::from_utf8(output).unwrap())
    }
}

pub fn rule(route: Value) -> Result<Rule, RuleError> {
    let lists = |field: &str| -> BTreeMap<_, _> { serde_json::from_value(route[field].clone()).unwrap_or_default() };
    Rule::compile(&RuleText { matches: &lists("match"), exclude: &lists("exclude"), when: route["when"].as_str() })
}

pub fn nest(open: &str, middle: &str, close: &str, depth: usize) -> String {
    format!("{}{middle}{}", open.repeat(depth), close.repeat(depth))
}

/// A worker thread has 2 MiB, and its caller needs some of that.
pub fn on_a_small_stack(test: impl FnOnce() + Send + 'static) {
    std::thread::Builder::new().stack_size(1536 << 10).spawn(test).unwrap().join().unwrap();
}

pub fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
