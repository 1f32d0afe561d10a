"""Carries out one command, and prints its events as lines of JSON.

It is a process of its own, so that an interrupt can end it at once, and so that a trial that runs
out of memory does not take a notebook with it.
"""

import os
import signal
import sys
import threading

from . import _native
from ._command import program


def end_with_caller(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # The programs that the command starts get neither of the caller's pipes.
    caller, events = os.dup(0), os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    threading.Thread(target=end_with_caller, args=(caller,), daemon=True).start()
    words = ["datapalate", *sys.argv[1:]]
    _native.execute(words, program(), lambda event: events.write(event + "\n"))
