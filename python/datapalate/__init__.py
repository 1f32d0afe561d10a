"""Finds the wrong rows in training data, and says whether one dataset is better than another.

    import datapalate as dp

    task = dp.init("news", eval=test)
    found = dp.audit(task, train)
    dp.compare(task, {"cleaned": found.cleaned, "original": train})

Rows may be a pandas or Polars DataFrame, a `datasets.Dataset`, an Arrow table, a list of dicts or a
path. Each function takes its command's flags as keywords: `eval_rows=500` is `--eval-rows 500`.
"""

from ._api import audit, calibrate, check, compare, init, report, run
from ._errors import Error, InputError
from ._native import VERSION as __version__
from ._results import Audit, Fields, Result, Task
from ._tools import Tools

__all__ = [
    "Audit",
    "Error",
    "Fields",
    "InputError",
    "Result",
    "Task",
    "Tools",
    "__version__",
    "audit",
    "calibrate",
    "check",
    "compare",
    "init",
    "report",
    "run",
]
