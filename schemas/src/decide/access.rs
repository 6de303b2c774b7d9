//! Members and invitations.

use super::configure::check_tenant;
use super::{Decided, Decision};
use crate::access::member_id;
use crate::command::{Declined, Newcomer};
use crate::event::{Data, MemberSaved, Named};
use crate::limits::{INVITATIONS, MEMBERS};
use crate::registry::Registry;
use crate::settings::{Invalid, Role};
use crate::{Digest, Key, Text, Time};

/// With no newcomer it is a setup link that is opened.
pub(super) fn redeem(registry: &Registry, hash: Digest, newcomer: Option<Newcomer>, now: Time) -> Decided {
    let open =
        registry.access.open_invitation(hash, now).filter(|open| open.issued.role.is_some() == newcomer.is_some());
    let open = open.ok_or(Declined::NotFound("invitation"))?;
    let tenant = open.tenant.as_ref();
    let used = Decision::event(tenant, Data::InvitationUsed(Named { id: open.issued.id.clone() }));
    let Some((role, newcomer)) = open.issued.role.zip(newcomer) else { return Ok(used) };
    // Accepting never lowers a role.
    let role = registry.access.role(newcomer.person, tenant.map(Text::as_str)).map_or(role, |own| own.min(role));
    let saved = admission(newcomer, role);
    check(registry, tenant, &saved, now)?;
    Ok(used.and(tenant, saved))
}

pub(super) fn admission(Newcomer { person, sealed }: Newcomer, role: Role) -> Data {
    Data::MemberSaved(MemberSaved { person, role, sealed: Some(sealed) })
}

pub(super) fn check(registry: &Registry, tenant: Option<&Text>, data: &Data, now: Time) -> Result<(), Declined> {
    let access = &registry.access;
    let known =
        |person| access.members.get(&member_id(person, tenant.map(Text::as_str))).ok_or(Declined::NotFound("member"));
    match data {
        Data::MemberSaved(saved) => {
            check_role(registry, tenant, saved.role)?;
            if saved.sealed.is_none() {
                known(saved.person)?;
            }
            if access.members_of(tenant).filter(|member| member.person != saved.person).count() >= MEMBERS {
                return Err(Declined::conflict("too_many_members", format_args!("there are {MEMBERS} members")));
            }
            if saved.role == Role::Owner { Ok(()) } else { keep_an_owner(registry, tenant, saved.person) }
        }
        Data::MemberRemoved(removed) => {
            known(removed.person).and_then(|_| keep_an_owner(registry, tenant, removed.person))
        }
        Data::InvitationIssued(issued) => {
            issued.role.map_or(Ok(()), |role| check_role(registry, tenant, role))?;
            let open =
                access.invitations.values().filter(|open| open.tenant.as_ref() == tenant && now < open.issued.expires);
            match issued.role.is_some() && open.count() >= INVITATIONS {
                true => {
                    Err(Declined::conflict("too_many_invitations", format_args!("{INVITATIONS} invitations are open")))
                }
                false => Ok(()),
            }
        }
        Data::InvitationRevoked(named) => {
            access.invitations.get(&named.id).map(drop).ok_or(Declined::NotFound("invitation"))
        }
        _ => Ok(()),
    }
}

fn check_role(registry: &Registry, tenant: Option<&Text>, role: Role) -> Result<(), Declined> {
    let is_for_people = !matches!(role, Role::Metrics | Role::Consumer);
    Invalid::unless(is_for_people, "role", format_args!("{role} is only for tokens"))?;
    role.check_scope(tenant.is_some())?;
    tenant.map_or(Ok(()), |tenant| check_tenant(registry, tenant))
}

fn keep_an_owner(registry: &Registry, tenant: Option<&Text>, leaving: Key) -> Result<(), Declined> {
    let owners = registry.access.members_of(tenant).filter(|member| member.role == Some(Role::Owner));
    match owners.map(|member| member.person).take(2).collect::<Vec<_>>()[..] {
        [only] if only == leaving => Err(Declined::conflict("last_owner", "make someone else an owner first")),
        _ => Ok(()),
    }
}
