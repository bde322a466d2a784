"""An agent on the official Python SDK: pays once, and prints what it saw as JSON.

Its one argument is JSON with `payee`, `mode`, and either `url` and `token` or `bridge`.
"""

import asyncio
import json
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client


def transport(job):
    if "bridge" in job:
        return stdio_client(StdioServerParameters(**job["bridge"]))
    headers = {"Authorization": f"Bearer {job['token']}"}
    http = httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False)
    return streamable_http_client(job["url"], http_client=http)


async def main(job):
    async with Client(transport(job), mode=job["mode"]) as client:
        # From here on the client checks each answer against the tool's output schema.
        await client.list_tools()
        payment = await client.call_tool("pay", {"to": job["payee"], "amount": "1.50"})
        refusal = await client.call_tool("pay", {"to": job["payee"], "amount": "500"})
        card = await client.call_tool("card", {})
        seen = {
            "revision": client.protocol_version,
            "status": payment.structured_content["status"],
            "refusal": refusal.is_error and refusal.structured_content["code"],
            "card_id": card.structured_content["card_id"],
        }
    print(json.dumps(seen))


asyncio.run(main(json.loads(sys.argv[1])))
