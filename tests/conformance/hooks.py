"""Points Schemathesis's requests at real objects, and adds a check."""

import json
import os
import re
import urllib.request
import zlib

import schemathesis

# What serde and the API's own reader say when a request has the wrong shape, rather than a wrong value.
WRONG_SHAPE = re.compile(
    r"invalid (type|value|length)|(unknown|missing) (field|variant)|did not match|JSON object|no such parameter"
)
# Deleting the fixture's tenants would leave later requests nothing to find, and a killed journal makes them wait.
FIXED = {
    ("DELETE", "/v1/tenants/{tenant}"): "limited",
    ("POST", "/v1/actors/{name}/restart"): "watchdog",
}


def listed(base_url, path):
    request = urllib.request.Request(base_url + path, headers={"Authorization": f"Bearer {os.environ['TOKEN']}"})
    with urllib.request.urlopen(request) as answer:
        return [str(item["id"]) for item in json.load(answer)["items"]]


@schemathesis.hook
def before_call(ctx, case, kwargs):
    """Replaces a generated id with that of an object which exists, three times in four."""
    draw = zlib.crc32(repr((case.path_parameters, case.query, case.body)).encode())
    names = re.findall(r"\{(\w+)\}", case.path)
    if fixed := FIXED.get((case.operation.method.upper(), case.path)):
        case.path_parameters[names[0]] = fixed
    elif names and draw % 4 and not is_negative(case, "path"):
        chosen = {"tenant": ["acme", "acme", "default"][draw // 4 % 3]} if "tenant" in names else {}
        if "id" in names:
            ids = listed(case.operation.base_url.rstrip("/"), case.path.partition("/{id}")[0].format(**chosen))
            chosen["id"] = ids[draw // 12 % len(ids)] if ids else case.path_parameters["id"]
        case.path_parameters.update(chosen)


def is_negative(case, place):
    return any(where.value == place and info.mode.is_negative for where, info in case.meta.components.items())


@schemathesis.check
def shape_is_accepted(ctx, response, case):
    """A request that fits the document may be refused for what it means, but never for its shape."""
    if response.status_code == 422 and case.meta.generation.mode.is_positive:
        detail = response.json()["detail"]
        assert not WRONG_SHAPE.search(detail), f"the document allows what the API cannot read: {detail}"
