"""The `datapalate` command that the wheel installs."""

import signal
import sys
from importlib import metadata
from pathlib import Path

from . import _native


def program() -> Path | None:
    """Its file, which jobs run."""
    files = metadata.files("datapalate") or []
    found = (Path(str(file.locate())) for file in files if file.name == "datapalate")
    return next((path.resolve() for path in found if path.is_file()), None)


def python_running(module: str) -> list[str]:
    """The command for a module's `main`. No file of the current folder can stand in for an import."""
    start = "import sys; sys.path = [*filter(None, sys.path)]"
    return [sys.executable, "-c", f"{start}; from datapalate.{module} import main; main()"]


def main() -> None:
    # Python's own handler would wait until the command had ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["datapalate", *sys.argv[1:]], program()))
