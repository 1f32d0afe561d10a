"""Loads each task in a folder with Harbor's own model, and prints its name and instruction."""

import json
import sys
from importlib import import_module
from pathlib import Path

Task = import_module("harbor.models.task.task").Task
tasks = [Task(folder) for folder in Path(sys.argv[1]).iterdir() if Task.is_valid_dir(folder)]
print(json.dumps({task.name: task.instruction.strip() for task in tasks}))
