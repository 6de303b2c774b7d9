//! Code hosts.

use super::{ROW, standard};
use crate::Evidence::{Docs, Sdk, Vector};
use crate::attempt::Attempt;
use crate::check::Check::{self, Signature, Token};
use crate::json::Json;
use crate::scheme::{HEX, Scheme};
use crate::{Provider, Verified, sample};

const FORGE: Provider = Provider {
    describe: Some(action_and_account),
    sample_event: "push",
    sample_body: Some(sample::forge),
    setup: "Choose a secret, and paste it with the URL under Settings, Webhooks.",
    ..ROW
};

pub(super) const GITHUB: Provider = Provider {
    name: "github",
    title: "GitHub",
    check: Signature(Scheme { signature: "x-hub-signature-256", prefix: "sha256=", ..HEX }),
    id: "x-github-delivery",
    event: "x-github-event",
    acknowledge: None,
    forwarded: "x-github-hook-id | x-github-hook-installation-target-id | x-github-hook-installation-target-type \
        | x-github-enterprise-host | x-github-enterprise-version",
    evidence: Sdk("@octokit/webhooks-methods, and GitHub's published example"),
    ..FORGE
};

const GITEA_SCHEME: Scheme = Scheme {
    signature: "x-gitea-signature",
    signed: "{payload}",
    copies: &[("x-forgejo-signature", ""), ("x-gogs-signature", ""), ("x-hub-signature-256", "sha256=")],
    ..HEX
};

pub(super) const GITEA: Provider = Provider {
    name: "gitea",
    title: "Gitea",
    check: Signature(GITEA_SCHEME),
    id: "x-gitea-delivery",
    event: "x-gitea-event",
    methods: &["GET"],
    delivers_in_query: true,
    acknowledge: None,
    forwarded: "x-gitea-event-type | x-forgejo-event | x-forgejo-event-type | x-forgejo-delivery | x-gogs-event \
        | x-gogs-event-type | x-gogs-delivery | x-github-event | x-github-event-type | x-github-delivery",
    evidence: Docs("Gitea's source code"),
    ..FORGE
};

static GITLAB_SIGNING: Check = Signature(standard::V1);

pub(super) const ROWS: &[Provider] = &[
    GITHUB,
    GITEA,
    Provider {
        name: "forgejo",
        title: "Forgejo",
        check: Signature(Scheme {
            signature: "x-forgejo-signature | x-gitea-signature",
            copies: &[("x-gitea-signature", ""), ("x-gogs-signature", ""), ("x-hub-signature-256", "sha256=")],
            ..GITEA_SCHEME
        }),
        id: "x-forgejo-delivery | x-gitea-delivery",
        event: "x-forgejo-event | x-gitea-event",
        acknowledge: ROW.acknowledge,
        evidence: Docs("Forgejo's source code"),
        ..GITEA
    },
    Provider {
        name: "gogs",
        title: "Gogs",
        check: Signature(Scheme { signature: "x-gogs-signature", signed: "{payload}", ..HEX }),
        id: "x-gogs-delivery",
        event: "x-gogs-event",
        forwarded: "x-github-event | x-github-delivery",
        evidence: Docs("Gogs's source code"),
        ..FORGE
    },
    // `X-Gitlab-Event-UUID` is no id: the events that one event sets off share it.
    Provider {
        name: "gitlab",
        title: "GitLab",
        check: Token("x-gitlab-token"),
        choose: Some(|_, secret| secret.trim_start().starts_with("whsec_").then_some(&GITLAB_SIGNING)),
        id: "webhook-id | idempotency-key",
        event: "x-gitlab-event | /object_kind",
        forwarded: "x-gitlab-instance | x-gitlab-event-uuid | x-gitlab-webhook-uuid",
        sample_event: "Push Hook",
        evidence: Docs("GitLab's documentation; signing also with the Standard Webhooks library"),
        setup: "Under Settings, Webhooks, generate a signing token (`whsec_…`), which makes deliveries `signed`. Any \
            other secret goes in Secret token.",
        ..ROW
    },
    Provider {
        name: "bitbucket",
        title: "Bitbucket",
        check: Signature(Scheme { signature: "x-hub-signature", prefix: "sha256=", ..HEX }),
        id: "x-request-uuid | x-request-id",
        event: "x-event-key",
        forwarded: "x-hook-uuid",
        sample_event: "repo:push",
        evidence: Vector("Atlassian's published example"),
        setup: "Choose a secret, and paste it with the URL under Repository settings, Webhooks.",
        ..ROW
    },
    Provider {
        name: "dockerhub",
        title: "Docker Hub",
        check: Token("?token"),
        sample_body: Some(|_, _| r#"{"push_data":{"tag":"latest"},"repository":{"repo_name":"example/demo"}}"#.into()),
        evidence: Docs("a sample payload"),
        setup: "Choose a secret, and add the URL with `?token=` and the secret under the repository's Webhooks.",
        ..ROW
    },
];

fn action_and_account(attempt: &Attempt, verified: &mut Verified) {
    let body = attempt.document().root();
    verified.action = body.get_optional("action").text();
    if !attempt.settings.wants_account {
        return;
    }
    let [installation, repository, organization] = body.pick(["installation", "repository", "organization"]);
    let login = |account: Json| account.get("login").text().or_else(|| account.get("username").text());
    let owner =
        login(repository.get("owner")).or_else(|| login(organization)).or_else(|| login(installation.get("account")));
    verified.installation = installation.get("id").text().and_then(|digits| digits.parse().ok());
    verified.owner = owner.map(|name| name.to_lowercase());
}
