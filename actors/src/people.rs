//! Members, invitations and the record of sessions. Sessions themselves are in sealed cookies.

use std::sync::Arc;

use hookledger_identity::{Cookies, Person};
use hookledger_schemas::access::{Member, person_by};
use hookledger_schemas::command::{Command, Declined, Newcomer};
use hookledger_schemas::draft::Past;
use hookledger_schemas::event::{Data, InvitationIssued, MemberRemoved, MemberSaved, StateUsed};
use hookledger_schemas::settings::Role;
use hookledger_schemas::{Digest, Key, Span, Text, Time};

use crate::configuration::{Hidden, random_secret, token_hash};
use crate::sealed::{fresh_name, unless_damaged};
use crate::{Gateway, Ledger, Result, SYSTEM, clock};

pub const SETUP_LINK_TIME: Span = Span::hours(1);

/// An invitation or a setup link, whose token is shown this once.
pub struct Issued {
    pub id: Text,
    pub token: Hidden,
    pub expires: Time,
}

impl Ledger {
    pub fn person_key(&self, person: &Person) -> Key {
        self.key("person", &[person.issuer.as_bytes(), person.subject.as_bytes()])
    }

    /// None for one that is damaged.
    pub fn people(&self, members: &[Arc<Member>]) -> Result<Vec<Option<Person>>> {
        self.notes(members.iter().map(|member| member.sealed)).into_iter().map(unless_damaged).collect()
    }

    /// The same on every node of this ledger, and on no other ledger or environment.
    pub fn cookies(&self, is_secure: bool) -> Cookies {
        // The digest key outlives rotations, and whoever had an old keyring must not be able to make a session.
        let of_version =
            |version| self.sealer.keys.keyring().derive(version, "cookies").unwrap_or_else(hookledger_store::random);
        let rotated = self.projections.registry().keyring.versions.last().copied().map(of_version).unwrap_or_default();
        let scope = [self.identity.ledger.as_bytes(), self.identity.environment.as_bytes(), &rotated];
        Cookies::new(
            ["cookie signing", "cookie encryption"].map(|purpose| self.sealer.digest(purpose, &scope)),
            is_secure,
        )
    }
}

impl Gateway {
    /// With no role it is a setup link, which ends any other.
    pub async fn invite(&self, tenant: Option<Text>, role: Option<Role>, expires: Time, by: &str) -> Result<Issued> {
        let (id, token) = (Text::of(uuid::Uuid::now_v7()), random_secret());
        let issued = InvitationIssued { id: id.clone(), hash: token_hash(token.expose()), role, expires };
        self.record(tenant, Data::InvitationIssued(issued), by).await?;
        Ok(Issued { id, token, expires })
    }

    /// Uses up a setup link, and returns its id.
    pub async fn open_setup(&self, token: &str) -> Result<Text> {
        let id = self.invitation_id(token)?;
        self.journal
            .command(Command::Redeem { hash: token_hash(token), newcomer: None }, Vec::new(), &format!("setup:{id}"))
            .await?;
        Ok(id)
    }

    pub async fn accept_invitation(self: &Arc<Self>, token: &str, person: Person) -> Result<()> {
        self.invitation_id(token)?;
        let (newcomer, parts) = self.seal_person(person).await?;
        let command = Command::Redeem { hash: token_hash(token), newcomer: Some(newcomer) };
        self.journal.command(command, parts, &person_by(newcomer.person)).await.map(drop)
    }

    pub async fn add_member(
        self: &Arc<Self>,
        tenant: Option<Text>,
        person: Person,
        role: Role,
        by: &str,
    ) -> Result<Key> {
        let (Newcomer { person, sealed }, parts) = self.seal_person(person).await?;
        let data = Data::MemberSaved(MemberSaved { person, role, sealed: Some(sealed) });
        self.journal.command(Command::Record { tenant, data }, parts, by).await.map(|_| person)
    }

    pub async fn change_role(&self, member: &Member, role: Role, by: &str) -> Result<()> {
        self.record(
            member.tenant.clone(),
            Data::MemberSaved(MemberSaved { person: member.person, role, sealed: None }),
            by,
        )
        .await
    }

    pub async fn remove_member(self: &Arc<Self>, member: &Member, erased: bool, by: &str) -> Result<()> {
        self.record(member.tenant.clone(), Data::MemberRemoved(MemberRemoved { person: member.person, erased }), by)
            .await?;
        self.erase_spent_notes().await
    }

    pub async fn is_state_used(self: &Arc<Self>, state: Digest) -> Result<bool> {
        self.blocking(move |gateway| Ok(gateway.ledger.projections.sighting(gateway.state_key(state))?.is_some())).await
    }

    /// Succeeds once for each state, on whichever node.
    pub async fn use_state(&self, state: Digest) -> Result<()> {
        self.record(None, Data::StateUsed(StateUsed { state: self.state_key(state) }), SYSTEM).await
    }

    pub(crate) async fn seal_person(self: &Arc<Self>, person: Person) -> Result<(Newcomer, Vec<Vec<u8>>)> {
        let newcomer = Newcomer { person: self.ledger.person_key(&person), sealed: fresh_name() };
        self.blocking(move |gateway| Ok((newcomer, gateway.ledger.seal_note(newcomer.sealed, &person)?))).await
    }

    fn invitation_id(&self, token: &str) -> Result<Text> {
        let open = self.registry().access.open_invitation(token_hash(token), clock::now()).cloned();
        Ok(open.ok_or(Declined::NotFound("invitation"))?.issued.id.clone())
    }

    fn state_key(&self, state: Digest) -> Key {
        self.ledger.key("oauth state", &[&state.0])
    }
}
