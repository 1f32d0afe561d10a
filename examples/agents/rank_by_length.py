"""Ranks the pool's rows by their length, the shortest first.

datapalate run multi-turn --agent 'cmd:python3 examples/agents/rank_by_length.py'
"""

import csv
import json
import subprocess
from pathlib import Path

GROUPS = 5

quota = json.loads(subprocess.check_output(["datapalate", "tool", "quota_remaining"]))
size = quota["total"]["rows_per_dataset"]
pool = Path("pool.jsonl").read_text().splitlines()
order = sorted(range(len(pool)), key=lambda index: len(pool[index]))

with open("outputs/group_assignment.csv", "w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["index", "meta_index", "group_id"])
    for place, index in enumerate(order[: GROUPS * size]):
        table.writerow([index, json.loads(pool[index])["meta_index"], place // size + 1])
Path("outputs/method.md").write_text("The shortest rows first.\n")
