"""`/v1/completions` over transformers, with those of vLLM's fields that datapalate uses."""

import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

import torch
from transformers import AutoModelForCausalLM

folder, name, port = sys.argv[1:]
model = AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)


def complete(asked: dict[str, Any]) -> dict[str, Any]:
    assert asked["model"] == name
    prompt, stops = torch.tensor([asked["prompt"]]), asked.get("stop_token_ids", [])
    whole = model.generate(
        prompt, max_new_tokens=asked["max_tokens"], do_sample=False, eos_token_id=stops or None
    )
    tokens = whole[0, prompt.shape[1] :].tolist()
    reason = "stop" if tokens[-1] in stops else "length"
    choice = {"text": "", "token_ids": tokens, "finish_reason": reason, "logprobs": None}
    if asked.get("echo"):
        found = model(whole).logits[0, :-1].log_softmax(-1).gather(1, whole[0, 1:, None])
        choice["logprobs"] = {"token_logprobs": [None, *found[:, 0].tolist()]}
    return choice


class Handler(BaseHTTPRequestHandler):
    def reply(self, content: dict[str, Any]) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def do_GET(self) -> None:
        self.reply({"data": [{"id": name}]})

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply({"choices": [complete(asked)]})


HTTPServer.request_queue_size = 128
HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
