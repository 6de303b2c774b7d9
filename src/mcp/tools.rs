//! The table of tools. Each one's schemas come from the types that it reads and writes.

use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::api::{Api, Failure};
use super::events::{GetEvent, ListEvents, ReplayEvent};
use super::overview::{GetStats, ListActors, ListProviders, ListRejections};

pub static TOOLS: LazyLock<[Entry; 7]> = LazyLock::new(|| {
    [
        Entry::of::<ListEvents>(),
        Entry::of::<GetEvent>(),
        Entry::of::<ListProviders>(),
        Entry::of::<ReplayEvent>(),
        Entry::of::<GetStats>(),
        Entry::of::<ListRejections>(),
        Entry::of::<ListActors>(),
    ]
});

/// A tool's arguments, and what it does with them.
pub trait Call: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    const TITLE: &str;
    const DESCRIPTION: &str;
    const HAS_EFFECT: bool = false;
    type Output: Serialize + JsonSchema + 'static;

    fn run(self, api: &dyn Api) -> impl Future<Output = Result<Self::Output, Failure>> + Send;
}

pub struct Entry {
    pub tool: Tool,
    pub run: fn(&dyn Api, JsonObject) -> BoxFuture<'_, Result<Value, Failure>>,
}

impl Entry {
    fn of<C: Call>() -> Self {
        // What a target does with a webhook cannot be known here, so an effect counts as destructive.
        let hints = ToolAnnotations::new().read_only(!C::HAS_EFFECT).destructive(C::HAS_EFFECT);
        let tool = Tool::new(C::NAME, C::DESCRIPTION, JsonObject::new())
            .with_title(C::TITLE)
            .with_input_schema::<C>()
            .with_output_schema::<C::Output>()
            .with_annotations(hints.idempotent(!C::HAS_EFFECT).open_world(false));
        Self { tool, run: run::<C> }
    }
}

fn run<C: Call>(api: &dyn Api, arguments: JsonObject) -> BoxFuture<'_, Result<Value, Failure>> {
    Box::pin(async move {
        let call: C = serde_path_to_error::deserialize(Value::Object(arguments)).map_err(Failure::new)?;
        let output = call.run(api).await?;
        Ok(json!(output))
    })
}
