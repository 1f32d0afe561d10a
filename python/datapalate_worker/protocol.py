"""One JSON request a line. Each gets lines of progress, and then one with its result or its error.

Nothing here imports torch, so that a missing package can be reported like any other failure.
"""

import json
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
Report = Callable[[float], None]


class Refusal(Exception):
    """A failure whose `kind` the caller has words for."""

    def __init__(self, kind: str, detail: object = "") -> None:
        super().__init__(str(detail))
        self.kind = kind


def serve() -> None:
    # Libraries print as they please, so replies get standard output to themselves.
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    requests: queue.Queue[str] = queue.Queue()
    threading.Thread(target=listen, args=(requests,), daemon=True).start()
    # Ranks share one input, so theirs is an argument.
    for request in sys.argv[1:]:
        requests.put(request)

    def send(reply: Json) -> None:
        if "error" in reply or os.environ.get("RANK", "0") == "0" or not sys.argv[1:]:
            replies.write(json.dumps(reply) + "\n")

    try:
        from .operations import Operations

        operations = Operations(lambda share: send({"progress": share}))
        while True:
            arguments = json.loads(requests.get())
            send({"done": getattr(operations, arguments.pop("op"))(**arguments)})
    except Exception as error:
        traceback.print_exc()
        send({"error": explained(error)})
        os._exit(1)


def listen(requests: "queue.Queue[str]") -> None:
    for line in sys.stdin:
        requests.put(line)
    # Whoever started us has gone, perhaps in the middle of hours of training.
    os._exit(0)


def explained(error: Exception) -> Json:
    name, detail = type(error).__name__, str(error)
    if isinstance(error, Refusal):
        return {"kind": error.kind, "detail": detail}
    if isinstance(error, ModuleNotFoundError):
        return {"kind": "package", "detail": error.name or detail}
    if name.endswith("MemoryError") or "can't allocate memory" in detail:
        return {"kind": "memory", "detail": detail.partition("\n")[0]}
    return {"kind": "other", "detail": f"{name}: {detail}"}
