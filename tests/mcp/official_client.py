"""Calls every tool and reads the resource, then prints the version of the protocol that was spoken."""

import asyncio
import json
import os
import sys

from mcp.client import Client
from mcp.client.oauth import BearerAuth
from mcp.client.stdio import StdioServerParameters

BINARY, TRANSPORT, MODE, EVENT = sys.argv[1:]
TRUST = {"family": "webhook", "trust_mode": "signed", "verified": True}


def connect():
    settings = {name: os.environ[name] for name in ("HOOKLEDGER_URL", "HOOKLEDGER_ADMIN_TOKEN")}
    if TRANSPORT == "stdio":
        return Client(StdioServerParameters(command=BINARY, args=["mcp"], env=settings), mode=MODE)
    return Client(f"{settings['HOOKLEDGER_URL']}/mcp", auth=BearerAuth(settings["HOOKLEDGER_ADMIN_TOKEN"]), mode=MODE)


async def main():
    async with connect() as client:
        tools = (await client.list_tools()).tools
        assert all(tool.input_schema and tool.output_schema for tool in tools)
        called = set()

        async def call(name, **arguments):
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result
            assert json.loads(result.content[0].text) == result.structured_content
            called.add(name)
            return result.structured_content

        page = await call("list_webhook_events", provider="github", event_type="push", since="1d", limit=10)
        assert [event["id"] for event in page["events"]] == [EVENT] and page["next_cursor"] is None

        [resource] = (await client.list_resources()).resources
        assert str(resource.uri) == "hookledger://events/recent"
        assert json.loads((await client.read_resource(str(resource.uri))).contents[0].text) == page

        event = await call("get_webhook_event", id=EVENT)
        assert json.loads(event["untrusted"]["payload"]) == {"greeting": "Grüße"}
        assert event["targets"][0]["last_status"] == 200
        assert [source["source"] for source in (await call("list_providers"))["providers"]] == ["github"]
        assert (await call("get_stats"))["deliveries"]["processed"] == 1
        assert [rejection["source"] for rejection in (await call("list_rejections"))["rejections"]] == ["github"]
        assert "journal" in [actor["name"] for actor in (await call("list_actors"))["actors"]]
        replayed = await call("replay_webhook_event", id=EVENT, target="app")
        assert replayed["attempts"] == event["attempts"] + 1

        for shown in (page["events"][0], event, replayed):
            assert TRUST.items() <= shown.items() and shown["verify_detail"]
        assert (await client.call_tool("list_webhook_events", {"limit": 201})).is_error
        assert called == {tool.name for tool in tools}
        print(client.protocol_version)


asyncio.run(main())
