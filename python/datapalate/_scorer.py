"""Lets a task's scoring command hand its items to a function in the caller's process."""

import json
import os
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from ._errors import InputError

Scorer = Callable[[dict[str, Any]], float]

VARIABLE = "DATAPALATE_SCORER"


@contextmanager
def serving(
    scorer: Scorer | None, folder: Path, fail: Callable[[Exception], None]
) -> Iterator[dict[str, str]]:
    """Gives the variables by which the command finds `scorer`. `fail` gets what that raises."""
    if scorer is None:
        yield {}
        return
    score = partial(share, scorer)

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            try:
                items = [json.loads(line) for line in self.rfile]
                self.wfile.write("".join(f"{score(item)}\n" for item in items).encode())
            except Exception as failure:
                fail(failure)

    address = str(folder / "scorer")
    server = socketserver.UnixStreamServer(address, Handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield {VARIABLE: address}
    finally:
        # After an interrupt, the function may be in the middle of a long call.
        threading.Thread(target=lambda: stop(server), daemon=True).start()


def is_scored_so(task: Path) -> bool:
    settings = task / "task.toml"
    return settings.is_file() and __name__.encode() in settings.read_bytes()


def stop(server: socketserver.BaseServer) -> None:
    server.shutdown()
    server.server_close()


def share(scorer: Scorer, item: dict[str, Any]) -> float:
    found = float(scorer(item))
    if not 0 <= found <= 1:
        raise InputError(f"the scorer gave {found} for item {item['id']}; give from 0 to 1")
    return found


def main() -> None:
    if VARIABLE not in os.environ:
        sys.exit("This task is scored by a Python function; pass it as `scorer`, on this machine.")
    with socket.socket(socket.AF_UNIX) as caller:
        caller.connect(os.environ[VARIABLE])
        caller.sendall(sys.stdin.buffer.read())
        caller.shutdown(socket.SHUT_WR)
        sys.stdout.buffer.write(caller.makefile("rb").read())
