"""Shows a command's progress on standard error."""

import shutil
import sys
import time

SECONDS_BETWEEN_DRAWINGS = 0.2
SECONDS_BETWEEN_LOG_LINES = 15


class Progress:
    """One line that is drawn again in a terminal or a notebook, and an occasional line in a log."""

    def __init__(self, is_shown: bool) -> None:
        self.is_shown = is_shown
        self.redraws = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
        self.drawn = ""
        self.due = 0.0

    def note(self, text: str) -> None:
        self.clear()
        self.write(f"{printable(text)}\n")

    def status(self, text: str) -> None:
        if time.monotonic() < self.due:
            return
        pause = SECONDS_BETWEEN_DRAWINGS if self.redraws else SECONDS_BETWEEN_LOG_LINES
        self.due = time.monotonic() + pause
        if not self.redraws:
            return self.note(text)
        line = printable(text)[: shutil.get_terminal_size().columns - 1]
        self.write(f"\r{line.ljust(len(self.drawn))}")
        self.drawn = line

    def clear(self) -> None:
        if self.drawn:
            self.write(f"\r{' ' * len(self.drawn)}\r")
        self.drawn = ""

    def write(self, text: str) -> None:
        if self.is_shown:
            print(text, end="", file=sys.stderr, flush=True)


def printable(text: str) -> str:
    return "".join(sign if sign.isprintable() or sign == "\n" else " " for sign in text)
