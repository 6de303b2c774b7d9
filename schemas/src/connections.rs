//! Targets' OAuth connections. The tokens are sealed beside the event that last saved each.

use imbl::OrdMap;
use serde::{Deserialize, Serialize};

use crate::event::{ConnectionSaved, Data, Event};
use crate::{Position, Text, Time};

/// By the position at which the target was made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Connections(pub OrdMap<Position, Connection>);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connection {
    pub saved: ConnectionSaved,
    pub tenant: Option<Text>,
    pub version: Position,
    pub by: Text,
    pub at: Time,
}

impl Connections {
    /// Returns where tokens are sealed that are out of use.
    pub(crate) fn apply(&mut self, event: &Event) -> Vec<Position> {
        let mut remove = |target: Option<&Text>| {
            let is_gone =
                |own: &Connection| own.tenant == event.tenant && target.is_none_or(|id| *id == own.saved.target);
            let gone: Vec<_> = self.0.values().filter(|own| is_gone(own)).map(|own| own.saved.generation).collect();
            gone.iter().filter_map(|generation| self.0.remove(generation)).collect()
        };
        let outgoing: Vec<Connection> = match &event.data {
            Data::TargetDeleted(named) => remove(Some(&named.id)),
            Data::TenantDeleted(_) => remove(None),
            Data::ConnectionSaved(saved) => {
                let Event { position: version, at, tenant, by, .. } = event.clone();
                Vec::from_iter(
                    self.0.insert(saved.generation, Connection { saved: saved.clone(), tenant, version, by, at }),
                )
            }
            _ => Vec::new(),
        };
        outgoing.into_iter().filter(|own| own.saved.has_tokens).map(|own| own.version).collect()
    }
}
