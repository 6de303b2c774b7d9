"""Seeded bodies in the shape of GitHub's. With lz4 the varied ones shrink 3.9 to 1, and GitHub's examples 4.4 to 1."""

import base64
import hmac
import json
import random
from functools import cache
from itertools import cycle
from typing import Any

SECRET = "the-benchmarks-webhook-secret"
VARIETY = 500
API = "https://api.github.com"


def words(text: str) -> list[str]:
    return text.split()


EVENTS_WITHOUT_ACTION = words("create delete fork gollum page_build ping public push status team_add workflow_dispatch")
EVENTS = EVENTS_WITHOUT_ACTION + words(
    """branch_protection_rule check_run check_suite code_scanning_alert commit_comment dependabot_alert deploy_key
    deployment deployment_status discussion discussion_comment issue_comment issues label member membership merge_group
    milestone organization package project project_card pull_request pull_request_review pull_request_review_comment
    release repository_ruleset secret_scanning_alert sponsorship star team watch workflow_job workflow_run"""
)
ACTIONS = words("assigned closed completed created deleted edited labeled opened published reopened requested")
USER_LINKS = words("followers following gists starred subscriptions organizations repos events received_events")
REPOSITORY_LINKS = words(
    """archive assignees blobs branches collaborators comments commits compare contents contributors deployments
    downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels languages
    merges milestones notifications pulls releases stargazers statuses subscribers subscription tags teams trees"""
)
FLAGS = words("private fork archived disabled has_issues has_projects has_wiki has_pages allow_forking is_template")
COUNTS = words("size stargazers_count watchers_count forks_count open_issues_count")
VOCABULARY = words(
    """a add after again all and are because before branch build but cache change check client config could crash
    default docs empty error every fails file first fix for from handle has in instead is it keep large later limit
    merge missing move never new not now of old on only or parser path queue read release remove request retry return
    review server should slow small so still test than that the then this timeout to update use value version was we
    when which while with without worker would write café naïve 修正 ✅"""
)
# Shares of all bodies, and their range of sizes. Most real ones are a repository, a sender and little else.
SIZES = {(1_000, 4_000): 10, (6_000, 10_000): 62, (10_000, 16_000): 17, (19_000, 25_000): 11}

Object = dict[str, Any]


class Payload:
    def __init__(self, event: str, body: bytes, secret: str = SECRET) -> None:
        self.event, self.body, self.path = event, body, "/webhook"
        self.headers = {
            "User-Agent": "GitHub-Hookshot/7f3c1b2",
            "Content-Type": "application/json",
            "X-GitHub-Event": event,
            "X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex(),
        }


def encode(value: object) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()


class Author(random.Random):
    def name(self) -> str:
        return "-".join(self.choices(VOCABULARY[:-4], k=2))

    def prose(self, count: int) -> str:
        return " ".join(self.choices(VOCABULARY, k=count)).capitalize() + "."

    def sha(self) -> str:
        return self.randbytes(20).hex()

    def time(self) -> str:
        parts = (self.randint(1, highest) for highest in (6, 12, 28, 23, 59, 59))
        return "202{}-{:02}-{:02}T{:02}:{:02}:{:02}Z".format(*parts)

    def identity(self) -> Object:
        return {"id": self.randint(1, 10**9), "node_id": base64.b64encode(self.randbytes(12)).decode()}

    def user(self, login: str) -> Object:
        identity = self.identity()
        return {
            "login": login,
            **identity,
            "avatar_url": f"https://avatars.githubusercontent.com/u/{identity['id']}?v=4",
            "html_url": f"https://github.com/{login}",
            **{f"{link}_url": f"{API}/users/{login}/{link}" for link in USER_LINKS},
            "type": "User",
            "site_admin": False,
        }

    def repository(self, full_name: str) -> Object:
        owner, name = full_name.split("/")
        return {
            **self.identity(),
            "name": name,
            "full_name": full_name,
            "owner": self.user(owner),
            "description": self.prose(6),
            **{f"{link}_url": f"{API}/repos/{full_name}/{link}{{/id}}" for link in REPOSITORY_LINKS},
            **{f"{deed}_at": self.time() for deed in ("created", "updated", "pushed")},
            **{count: self.randrange(500) for count in COUNTS},
            **{flag: self.random() < 0.3 for flag in FLAGS},
            "license": None,
            "default_branch": "main",
        }

    def entry(self, full_name: str, user: Object) -> Object:
        """Something like a commit or a comment."""
        sha = self.sha()
        return {
            **self.identity(),
            "sha": sha,
            "url": f"{API}/repos/{full_name}/commits/{sha}",
            "message": self.prose(self.randint(3, 24)),
            "user": user,
            "created_at": self.time(),
            "modified": [f"src/{self.name()}.rs" for _ in range(self.randrange(3))],
        }

    def payload(self, size: int) -> Payload:
        event, login, full_name = self.choice(EVENTS), self.name(), f"{self.name()}/{self.name()}"
        is_full = size >= 6_000
        subject: Object = {"number": self.randrange(9999), "body": "", "entries": []}
        body: Object = {} if event in EVENTS_WITHOUT_ACTION else {"action": self.choice(ACTIONS)}
        body[event] = subject
        body["repository"] = self.repository(full_name) if is_full else {**self.identity(), "full_name": full_name}
        body["sender"] = self.user(login) if is_full else {"login": login, **self.identity()}
        if self.random() < 0.6:
            body["installation"] = self.identity()
        if size >= 19_000:
            subject["head"] = {"ref": self.name(), "sha": self.sha(), "repo": body["repository"]}
        while True:
            entry = self.entry(full_name, body["sender"])
            room = size - len(encode(body))
            if len(encode(entry)) >= room:
                break
            subject["entries"].append(entry)
        subject["body"] = self.prose(size // 2).encode()[: max(room, 0)].decode(errors="ignore")
        return Payload(event, encode(body))


@cache
def varied() -> tuple[Payload, ...]:
    """From 1 to 25 KB, with a mean near 10 KB."""
    author = Author(1)
    ranges = author.choices(list(SIZES), list(SIZES.values()), k=VARIETY)
    return tuple(author.payload(author.randint(*sizes)) for sizes in ranges)


@cache
def of_size(size: int) -> tuple[Payload, ...]:
    author = Author(size)
    return tuple(author.payload(size) for _ in range(VARIETY))


def small() -> tuple[Payload, ...]:
    return of_size(1_000)


def tiny() -> tuple[Payload, ...]:
    return of_size(350)


def large_json(size: int) -> Payload:
    """The fields that a receiver looks for come last."""
    bodies, length = [], 0
    for payload in cycle(varied()):
        length += len(payload.body) + 1
        if length > size:
            break
        bodies.append(payload.body)
    return Payload("push", b'{"commits":[' + b",".join(bodies) + b"]," + tiny()[0].body[1:])


def incompressible(size: int) -> Payload:
    return Payload("push", Author(size).randbytes(size))
