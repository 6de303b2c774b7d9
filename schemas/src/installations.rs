//! The bindings that webhooks and people have made. They are kept apart from a tenant's own `installations`, which win.
//!
//! Each holds only on its own source or App. Whoever has one source's secret can sign any id, and two GitHub servers
//! use the same ids.

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::event::{BindingCause, Data, Event};
use crate::{Position, Text};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Installations {
    bound: OrdMap<u64, Vec<Binding>>,
    /// By source and id. GitHub never uses an id again.
    deleted: OrdSet<Text>,
    /// Those that are to be checked, by source and id.
    pub unchecked: OrdMap<Text, Unchecked>,
    /// How many each tenant has on each source.
    counts: OrdMap<Text, u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub installation: u64,
    pub tenant: Text,
    pub source: Text,
    /// With this it follows the App to a source of another name.
    pub app: Option<u64>,
    pub cause: BindingCause,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unchecked {
    pub installation: u64,
    pub source: Text,
    /// Its last report or binding.
    pub since: Position,
}

fn pair(source: &str, other: impl std::fmt::Display) -> Text {
    Text::of(format_args!("{source}/{other}"))
}

impl Binding {
    fn holds_on(&self, source: &str, app: Option<u64>) -> bool {
        self.source == source || (app.is_some() && self.app == app)
    }
}

impl Installations {
    pub fn all(&self) -> impl Iterator<Item = &Binding> {
        self.bound.values().flatten()
    }

    /// On whichever source.
    pub fn with_id(&self, installation: u64) -> &[Binding] {
        self.bound.get(&installation).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, installation: u64, source: &str, app: Option<u64>) -> Option<&Binding> {
        self.with_id(installation).iter().find(|own| own.holds_on(source, app))
    }

    pub fn is_deleted(&self, installation: u64, source: &str) -> bool {
        self.deleted.contains(&pair(source, installation))
    }

    pub(crate) fn has_any(&self, tenant: &str, source: &str) -> bool {
        !self.counts.is_empty() && self.counts.contains_key(&pair(source, tenant))
    }

    pub(crate) fn apply(&mut self, event: &Event) {
        match (&event.data, &event.tenant) {
            (Data::InstallationBound(bound), Some(tenant)) => {
                let (installation, source, app, cause) = (bound.installation, &bound.source, bound.app, bound.cause);
                self.unbind(installation, |own| own.holds_on(source, app));
                self.deleted.remove(&pair(source, installation));
                *self.counts.entry(pair(source, tenant)).or_default() += 1;
                let binding = Binding { installation, tenant: tenant.clone(), source: source.clone(), app, cause };
                self.bound.entry(installation).or_default().push(binding);
                self.mark_unchecked(installation, source, event.position);
            }
            (Data::InstallationUnbound(unbound), _) => {
                self.unbind(unbound.installation, |own| own.source == unbound.source);
                self.deleted.extend(unbound.deleted.then(|| pair(&unbound.source, unbound.installation)));
            }
            (Data::InstallationReported(report), _) => {
                self.mark_unchecked(report.installation, &report.source, event.position);
            }
            (Data::InstallationChecked(check), _) => {
                let name = pair(&check.source, check.installation);
                if self.unchecked.get(&name).is_some_and(|own| own.since <= check.through) {
                    self.unchecked.remove(&name);
                }
            }
            (Data::TenantDeleted(named), _) => {
                let ids: Vec<_> = self.all().filter(|own| own.tenant == named.id).map(|own| own.installation).collect();
                ids.into_iter().for_each(|id| self.unbind(id, |own| own.tenant == named.id));
            }
            _ => {}
        }
    }

    fn mark_unchecked(&mut self, installation: u64, source: &Text, since: Position) {
        self.unchecked.insert(pair(source, installation), Unchecked { installation, source: source.clone(), since });
    }

    fn unbind(&mut self, installation: u64, is_meant: impl Fn(&Binding) -> bool) {
        let bindings = self.bound.remove(&installation).unwrap_or_default();
        let (ended, kept): (Vec<_>, Vec<_>) = bindings.into_iter().partition(is_meant);
        self.bound.extend((!kept.is_empty()).then_some((installation, kept)));
        for name in ended.iter().map(|binding| pair(&binding.source, &binding.tenant)) {
            let left = self.counts.remove(&name).filter(|count| *count > 1);
            self.counts.extend(left.map(|count| (name, count - 1)));
        }
    }
}
