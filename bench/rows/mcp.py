"""MCP's tools, called at /mcp."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from gateway import Gateway
from plan import Plan
from report import Timing, amount, percentile
from system import require, seconds_for

HEADERS = {
    "Accept": "application/json, text/event-stream",
    "Content-Type": "application/json",
    "MCP-Protocol-Version": "2025-11-25",
}


def call(gateway: Gateway, tool: str, arguments: dict[str, object]) -> Any:
    request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
    response = json.loads(gateway.api.fetch("POST", "/mcp", json.dumps(request).encode(), **HEADERS))
    require("structuredContent" in response.get("result", {}), f"{tool} was answered {response}")
    return response["result"]["structuredContent"]


def tools(plan: Plan) -> Iterator[Timing]:
    """MCP tools on the full ledger"""
    with plan.full_gateway() as gateway:
        [newest] = call(gateway, "list_webhook_events", {"limit": 1})["events"]
        calls: dict[str, dict[str, object]] = {
            "list_webhook_events": {"provider": "github", "limit": 200},
            "get_webhook_event": {"id": newest["id"]},
        }
        for tool, arguments in calls.items():
            seconds = [seconds_for(partial(call, gateway, tool, arguments)) for _ in range(plan.sizes.samples)]
            yield Timing(f"MCP `{tool}`, {plan.sizes.fill:,} stored: p99", amount(1000 * percentile(seconds, 99), "ms"))
