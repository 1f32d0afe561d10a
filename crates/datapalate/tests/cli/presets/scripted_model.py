"""A model server on the loopback that plays one fixed game, in three vendors' wire formats.

It prints its port, and appends each request to the file that is its argument.
"""

import json
import sys
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

COMMAND = "head -n 20 pool.jsonl > dataset.jsonl; datapalate tool quota_remaining; env | grep _KEY"
DATASET = {"dataset_path": "dataset.jsonl"}
# What is said, and the tool that is then called.
STEPS = [
    ("I will take the first rows.", "shell"),
    ("Now to train.", "train_and_eval"),
    ("That will do.", "submit_final"),
    ("All done.", None),
]
# For each reply. The cached tokens are part of the input.
INPUT, CACHED, OUTPUT = 1000, 400, 50


def openai(request: Json) -> Iterator[Json]:
    step = sum(item.get("type") == "function_call_output" for item in request["input"])
    text, tool = STEPS[step]
    content = [{"type": "output_text", "text": text}]
    items: list[Json] = [{"type": "message", "role": "assistant", "content": content}]
    call = {"type": "function_call", "call_id": f"call_{step}"}
    if tool == "shell":
        items.append(call | {"name": "exec_command", "arguments": json.dumps({"cmd": COMMAND})})
    elif tool:
        names = {"namespace": "mcp__datapalate", "name": tool}
        items.append(call | names | {"arguments": json.dumps(DATASET)})
    yield {"type": "response.created", "response": {"id": f"resp_{step}"}}
    for item in items:
        yield {"type": "response.output_item.done", "item": item}
    usage = {
        "input_tokens": INPUT,
        "input_tokens_details": {"cached_tokens": CACHED},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": 10},
        "total_tokens": INPUT + OUTPUT,
    }
    yield {"type": "response.completed", "response": {"id": f"resp_{step}", "usage": usage}}


def gemini(request: Json) -> Iterator[Json]:
    parts = [part for content in request["contents"] for part in content["parts"]]
    text, tool = STEPS[sum("functionResponse" in part for part in parts)]
    last: list[Json] = [{"text": text[5:]}]
    if tool == "shell":
        last.append({"functionCall": {"name": "run_shell_command", "args": {"command": COMMAND}}})
    elif tool:
        last.append({"functionCall": {"name": f"mcp_datapalate_{tool}", "args": DATASET}})
    yield {"candidates": [{"content": {"role": "model", "parts": [{"text": text[:5]}]}}]}
    yield {
        "candidates": [{"content": {"role": "model", "parts": last}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": INPUT,
            "cachedContentTokenCount": CACHED,
            "candidatesTokenCount": OUTPUT - 10,
            "thoughtsTokenCount": 10,
            "totalTokenCount": INPUT + OUTPUT,
        },
    }


def anthropic(request: Json) -> Iterator[Json]:
    step = sum(message["role"] == "assistant" for message in request["messages"])
    text, tool = STEPS[step]
    usage = {
        "input_tokens": INPUT - CACHED - 100,
        "cache_creation_input_tokens": 100,
        "cache_read_input_tokens": CACHED,
        "output_tokens": 1,
    }
    message = {"id": f"msg_{step}", "type": "message", "role": "assistant", "content": []}
    yield {
        "type": "message_start",
        "message": message | {"model": request["model"], "usage": usage},
    }
    blocks: list[tuple[Json, Json]] = [
        ({"type": "text", "text": ""}, {"type": "text_delta", "text": text})
    ]
    if tool:
        name = "Bash" if tool == "shell" else f"mcp__datapalate__{tool}"
        arguments = json.dumps({"command": COMMAND} if tool == "shell" else DATASET)
        call = {"type": "tool_use", "id": f"toolu_{step}", "name": name, "input": {}}
        blocks.append((call, {"type": "input_json_delta", "partial_json": arguments}))
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "tool_use" if tool else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT}}
    yield {"type": "message_stop"}


FORMATS = {"/responses": openai, ":streamGenerateContent": gemini, "/messages": anthropic}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with open(sys.argv[1], "a") as log:
            sent = {"path": self.path, "headers": dict(self.headers), "body": request}
            print(json.dumps(sent), file=log)
        path = self.path.split("?")[0]
        reply = next((reply for end, reply in FORMATS.items() if path.endswith(end)), None)
        if reply is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in reply(request):
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
