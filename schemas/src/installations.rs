//! The bindings that webhooks and people have made. They are kept apart from a tenant's own `installations`, which win.

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::event::{BindingCause, Data, Event};
use crate::{Position, Text};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Installations {
    pub bound: OrdMap<u64, Binding>,
    /// GitHub never uses an id again.
    pub(crate) deleted: OrdSet<u64>,
    /// Those that are to be checked, each with its source and its last report or binding.
    pub unchecked: OrdMap<u64, (Text, Position)>,
    /// How many each tenant has on each source.
    counts: OrdMap<Text, u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    pub tenant: Text,
    pub source: Text,
    pub cause: BindingCause,
}

fn pair(tenant: &str, source: &str) -> Text {
    Text::of(format_args!("{tenant}/{source}"))
}

impl Installations {
    pub(crate) fn has_any(&self, tenant: &str, source: &str) -> bool {
        !self.counts.is_empty() && self.counts.contains_key(&pair(tenant, source))
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        match (&event.data, &event.tenant) {
            (Data::InstallationBound(bound), Some(tenant)) => {
                let (id, source) = (bound.installation, &bound.source);
                self.unbind(id);
                self.deleted.remove(&id);
                *self.counts.entry(pair(tenant, source)).or_default() += 1;
                self.bound.insert(id, Binding { tenant: tenant.clone(), source: source.clone(), cause: bound.cause });
                self.unchecked.insert(id, (source.clone(), event.position));
            }
            (Data::InstallationUnbound(unbound), _) => {
                self.unbind(unbound.installation);
                self.deleted.extend(unbound.deleted.then_some(unbound.installation));
            }
            (Data::InstallationReported(report), _) => {
                self.unchecked.insert(report.installation, (report.source.clone(), event.position));
            }
            (Data::InstallationChecked(check), _) => {
                let is_covered = self.unchecked.get(&check.installation).is_some_and(|own| own.1 <= check.through);
                is_covered.then(|| self.unchecked.remove(&check.installation));
            }
            (Data::TenantDeleted(named), _) => {
                let own: Vec<_> =
                    self.bound.iter().filter(|(_, own)| own.tenant == named.id).map(|(id, _)| *id).collect();
                own.into_iter().for_each(|id| self.unbind(id));
            }
            _ => {}
        }
    }

    fn unbind(&mut self, id: u64) {
        let Some(name) = self.bound.remove(&id).map(|binding| pair(&binding.tenant, &binding.source)) else { return };
        let left = self.counts.remove(&name).filter(|count| *count > 1);
        self.counts.extend(left.map(|count| (name, count - 1)));
    }
}
