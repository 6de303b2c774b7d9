"""Drives a server with the official client: `rules URL` checks its rules, and `print URL` lists the ledger."""

import json
import sys
from uuid import uuid4

from kurrentdbclient import KurrentDBClient, NewEvent, StreamState
from kurrentdbclient.exceptions import NotFoundError, WrongCurrentVersionError


def raises(kind, call):
    try:
        call()
    except kind:
        return True
    return False


def check_rules(client):
    stream = f"hookledger_test_{uuid4().hex}"
    events = [NewEvent(type=f"Kind{number}", data=b'{"n": %d}' % number, metadata=b"{}") for number in range(4)]

    def append(number, version):
        return client.append_event(stream, event=events[number], current_version=version)

    def is_refused(number, version):
        return raises(WrongCurrentVersionError, lambda: append(number, version))

    def revisions(**options):
        return [event.stream_position for event in client.get_stream(stream, **options)]

    assert raises(NotFoundError, revisions)
    assert is_refused(0, 0) and is_refused(0, StreamState.EXISTS)
    assert append(0, StreamState.NO_STREAM) < append(1, 0) < append(2, StreamState.ANY)

    # A repeat succeeds and writes nothing. Another id behind the head, or any id ahead of it, is refused.
    append(0, StreamState.NO_STREAM)
    append(1, 0)
    append(2, StreamState.ANY)
    assert is_refused(3, StreamState.NO_STREAM) and is_refused(3, 0) and is_refused(3, 3)
    assert client.get_current_version(stream) == 2

    for read, written in zip(client.get_stream(stream), events[:3], strict=True):
        assert (read.id, read.type, read.data, read.metadata) == (written.id, written.type, written.data, b"{}")
    assert revisions(stream_position=1, limit=1) == [1]
    assert revisions(stream_position=3) == []
    assert revisions(backwards=True, limit=2) == [2, 1]

    # At the head, ids are not compared.
    append(0, 2)
    client.set_stream_metadata(stream, metadata={"$maxCount": 1})
    assert revisions() == [3]


def print_ledger(client):
    for event in client.get_stream("hookledger"):
        if event.metadata:
            json.loads(event.metadata)
        print(event.type, event.content_type, event.data.decode())


if __name__ == "__main__":
    command, url = sys.argv[1:]
    with KurrentDBClient(url) as connected:
        {"rules": check_rules, "print": print_ledger}[command](connected)
