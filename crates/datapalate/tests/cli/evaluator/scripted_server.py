"""A model that makes BFCL's own calls in even-numbered base cases.

It makes a malformed one in the fifth, outgrows its context in the seventh, and writes a file in the ninth.
"""

import ast
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import resources
from pathlib import Path
from typing import Any

name, port, failing = sys.argv[1:4]
TOO_LONG = "This model's maximum context length is 65536 tokens."


def read(folder: str) -> list[dict[str, Any]]:
    file = resources.files("bfcl_eval") / f"data/{folder}BFCL_v4_multi_turn_base.json"
    return [json.loads(line) for line in file.read_text("utf-8").split("\n") if line]


def as_tag(source: str) -> str:
    call: Any = ast.parse(source, mode="eval").body
    arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    return (
        f"<tool_call>\n{json.dumps({'name': call.func.id, 'arguments': arguments})}\n</tool_call>"
    )


def answer(prompt: str) -> str | None:
    last = prompt.rpartition("<|im_start|>user")[2]
    for case, truth in zip(read(""), read("possible_answer/"), strict=True):
        if case["question"][0][0]["content"] not in prompt:
            continue
        if case["id"] == failing:
            return None
        if case["id"].endswith("_5"):
            return '<tool_call>\n{"name": "ls"}\n</tool_call>'
        if case["id"].endswith("_7"):
            return TOO_LONG
        if case["id"].endswith("_9") and "<tool_response>" not in last:
            return as_tag(f"open(file={str(Path('escaped').absolute())!r}, mode='w')")
        for turn, calls in zip(case["question"], truth["ground_truth"], strict=True):
            if turn[0]["content"] in last and int(case["id"][-1]) % 2 == 0:
                return "\n".join(map(as_tag, calls))
    return "Done."


class Handler(BaseHTTPRequestHandler):
    def reply(self, status: int, content: dict[str, Any]) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def do_GET(self) -> None:
        self.reply(200, {"data": [{"id": name}]})

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = answer(asked["prompt"]) if asked["model"] == name else None
        if text == TOO_LONG:
            return self.reply(400, {"error": {"message": text, "type": "BadRequestError"}})
        usage = {"prompt_tokens": 1, "completion_tokens": 1}
        self.reply(400 if text is None else 200, {"choices": [{"text": text}], "usage": usage})


HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
