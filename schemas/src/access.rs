//! Who is a member of what, the invitations that are open, and the sessions that have been ended.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::event::{Data, Event, InvitationIssued};
use crate::settings::Role;
use crate::{Digest, Key, Position, Text, Time};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Access {
    /// By [`member_id`], which keeps each person's together.
    pub members: OrdMap<Text, Arc<Member>>,
    pub invitations: OrdMap<Text, Arc<Invitation>>,
    /// Each until it would have expired anyway.
    pub signed_out: OrdSet<(Time, Key)>,
    /// When each person last lost a role.
    demoted: OrdMap<Key, Position>,
    restored: Position,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub person: Key,
    pub tenant: Option<Text>,
    /// None once they have been removed.
    pub role: Option<Role>,
    /// Where, and under what name, it is sealed who they are.
    pub sealed: (Position, Key),
    pub by: Text,
    pub at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invitation {
    pub issued: InvitationIssued,
    pub tenant: Option<Text>,
    pub by: Text,
}

pub fn member_id(person: Key, tenant: Option<&str>) -> Text {
    tenant.map_or_else(|| Text::of(person), |tenant| Text::of(format_args!("{person}.{tenant}")))
}

/// The `by` of what a person does.
pub fn person_by(person: Key) -> Text {
    Text::of(format_args!("person:{person}"))
}

impl Access {
    /// The deployment's first, if they have one.
    pub fn roles(&self, person: Key) -> impl Iterator<Item = (Option<&Text>, Role)> {
        let own = self.members.range(member_id(person, None)..).take_while(move |(_, member)| member.person == person);
        own.filter_map(|(_, member)| Some((member.tenant.as_ref(), member.role?)))
    }

    pub fn role(&self, person: Key, tenant: Option<&str>) -> Option<Role> {
        self.members.get(&member_id(person, tenant))?.role
    }

    /// The role to act in, for a request that is about `tenant`.
    pub fn role_for(&self, person: Key, tenant: Option<&str>) -> Option<(Option<&Text>, Role)> {
        let first = self.roles(person).next()?;
        let within = self.roles(person).find(|(own, _)| own.map(Text::as_str) == tenant);
        Some(within.filter(|_| first.1 != Role::Operator).unwrap_or(first))
    }

    pub fn members_of<'a>(&'a self, tenant: Option<&'a Text>) -> impl Iterator<Item = &'a Arc<Member>> {
        self.members.values().filter(move |member| member.tenant.as_ref() == tenant && member.role.is_some())
    }

    /// A session is good only while this is what it was at sign-in.
    pub fn epoch(&self, person: Option<Key>) -> Position {
        person.and_then(|person| self.demoted.get(&person).copied()).unwrap_or_default().max(self.restored)
    }

    pub fn open_invitation(&self, hash: Digest, now: Time) -> Option<&Arc<Invitation>> {
        self.invitations.values().find(|open| open.issued.hash == hash && now < open.issued.expires)
    }

    /// Returns where names are sealed that are no longer needed.
    pub(crate) fn apply(&mut self, event: &Event) -> Vec<Position> {
        let (tenant, mut spent) = (event.tenant.as_ref(), Vec::new());
        match &event.data {
            Data::MemberSaved(saved) => {
                let earlier = self.change(event, saved.person, Some(saved.role));
                spent.extend(earlier.filter(|_| saved.sealed.is_some()).map(|(position, _)| position));
                if let Some(sealed) = saved.sealed.map(|name| (event.position, name)).or(earlier) {
                    let (person, role, by) = (saved.person, Some(saved.role), event.by.clone());
                    let member = Member { person, tenant: tenant.cloned(), role, sealed, by, at: event.at };
                    self.members.insert(member_id(person, tenant.map(Text::as_str)), Arc::new(member));
                }
            }
            Data::MemberRemoved(removed) => {
                let earlier = self.change(event, removed.person, None);
                if removed.erased {
                    spent.extend(earlier.map(|(position, _)| position));
                    self.members.remove(&member_id(removed.person, tenant.map(Text::as_str)));
                }
            }
            Data::InvitationIssued(issued) => {
                // There is one setup link at a time.
                self.close_invitations(|open| {
                    open.issued.expires <= event.at || open.issued.role.or(issued.role).is_none()
                });
                let invitation = Invitation { issued: issued.clone(), tenant: tenant.cloned(), by: event.by.clone() };
                self.invitations.insert(issued.id.clone(), Arc::new(invitation));
            }
            Data::InvitationUsed(named) | Data::InvitationRevoked(named) => drop(self.invitations.remove(&named.id)),
            Data::SignedOut(ended) => {
                while self.signed_out.get_min().is_some_and(|(until, _)| *until <= event.at) {
                    self.signed_out.remove_min();
                }
                self.signed_out.insert((ended.expires, ended.session));
            }
            Data::TokenRevoked(named) => {
                self.close_invitations(|open| open.by.strip_prefix("token:") == Some(&named.id))
            }
            Data::TenantDeleted(_) => {
                self.close_invitations(|open| open.tenant.as_ref() == tenant);
                let people: Vec<_> = self.members_of(tenant).map(|member| member.person).collect();
                people.into_iter().for_each(|person| _ = self.change(event, person, None));
            }
            // What was used or ended since the backup is not known.
            Data::LedgerRestored(_) | Data::LedgerRepaired(_) => {
                (self.restored, self.invitations) = (event.position, OrdMap::new())
            }
            _ => {}
        }
        spent
    }

    /// Losing a role ends the person's sessions, and the invitations that they made with it.
    fn change(&mut self, event: &Event, person: Key, role: Option<Role>) -> Option<(Position, Key)> {
        let member = Arc::make_mut(self.members.get_mut(&member_id(person, event.tenant.as_deref()))?);
        let (before, sealed) = (std::mem::replace(&mut member.role, role), member.sealed);
        (member.by, member.at) = (event.by.clone(), event.at);
        if before.is_some_and(|before| role.is_none_or(|role| role > before)) {
            self.demoted.insert(person, event.position);
            let by = person_by(person);
            self.close_invitations(|open| open.by == by && (event.tenant.is_none() || open.tenant == event.tenant));
        }
        Some(sealed)
    }

    fn close_invitations(&mut self, is_closed: impl Fn(&Invitation) -> bool) {
        let closed: Vec<_> =
            self.invitations.iter().filter(|(_, open)| is_closed(open)).map(|(id, _)| id.clone()).collect();
        closed.iter().for_each(|id| _ = self.invitations.remove(id));
    }
}
