"""How often are two random halves of one file called different?

python halves.py DATA FOLDER [TRIES], where DATA holds wrench-trec.
"""

import random
import sys
from pathlib import Path

from driving import datapalate, shown, trec, write

HEADER = ("text", "label")

if __name__ == "__main__":
    data, folder = map(Path, sys.argv[1:3])
    tries, rows, alarms = int(sys.argv[3]) if sys.argv[3:] else 20, trec(data, "train"), [0, 0]
    test = write(folder / "test.csv", HEADER, trec(data, "test"))
    if not (folder / "task").exists():
        datapalate(folder, "init", "task", "--eval", test, "--epochs", "1", "--layers", "2")
    for attempt in range(1, tries + 1):
        mixed = random.Random(attempt).sample(rows, len(rows))
        halves = [write(folder / f"half-{at}.csv", HEADER, mixed[at::2]) for at in range(2)]
        found = datapalate(folder, "compare", "task", *halves, "--minutes", "1")
        pair = found["pairs"][0]
        for place, verdict in enumerate([pair, pair["soft"]]):
            alarms[place] += verdict["distinguishable"]
        print(
            f"{shown(pair)}; soft {shown(pair['soft'])}; {found['seeds']} seeds;",
            f"called different in {alarms[0]} of {attempt}, and {alarms[1]} by the soft verdict",
            flush=True,
        )
