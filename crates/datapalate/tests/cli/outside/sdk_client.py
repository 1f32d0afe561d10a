"""Plays a run through the official MCP SDK, and prints the revision that was agreed."""

import asyncio
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters, stdio_client

DATASET = {"dataset_path": "dataset.jsonl"}


async def play(mode: str) -> None:
    server = StdioServerParameters(command="datapalate", args=["mcp"])
    async with Client(stdio_client(server), mode=mode) as client:
        assert "submit_final" in [tool.name for tool in (await client.list_tools()).tools]
        assert (await client.call_tool("validate_format", DATASET)).is_error
        rows = Path("pool.jsonl").read_text().splitlines(keepends=True)
        Path("dataset.jsonl").write_text("".join(rows[:20]))

        job = await client.call_tool("train_and_eval", DATASET | {"wait_seconds": 0})
        while job.structured_content["status"] != "done":
            job = await client.call_tool("job_status", {"job_id": job.structured_content["job_id"]})
        assert 0 <= job.structured_content["feedback"] <= 100
        assert not (await client.call_tool("submit_final", DATASET)).is_error
        print(client.protocol_version)


asyncio.run(play(sys.argv[1]))
