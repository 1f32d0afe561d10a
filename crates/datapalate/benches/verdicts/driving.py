"""Reads public data, and drives the `datapalate` command that is on the PATH."""

import csv
import json
import random
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

Rows = list[tuple[str, str]]


def datapalate(folder: Path, *words: str) -> Any:
    """The folder has the store too, so a benchmark that is stopped goes on where it was."""
    command = ["datapalate", *words, "--store", "store", "--json"]
    return json.loads(
        subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    )


def write(path: Path, header: tuple[str, str], rows: Rows) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path.name


def trec(data: Path, split: str, by_votes: bool = False) -> Rows:
    """With the true labels, or with the rules' majority, where chance settles a tie."""
    folder, rng, rows = data / "wrench-trec", random.Random(0), []
    names = json.loads((folder / "label.json").read_text(encoding="utf-8"))
    for row in json.loads((folder / f"{split}.json").read_text(encoding="utf-8")).values():
        votes = Counter(vote for vote in row["weak_labels"] if vote >= 0)
        leaders = [vote for vote, count in votes.items() if count == max(votes.values())]
        label = rng.choice(leaders or range(len(names))) if by_votes else row["label"]
        # Each test question comes after its fine class, which would give its label away.
        text = row["data"]["text"].split(" ", 1)[1] if split == "test" else row["data"]["text"]
        rows.append((text.lower(), names[str(label)]))
    return rows


def banking(data: Path, split: str) -> Rows:
    with (data / "banking77" / f"{split}.csv").open(encoding="utf-8", newline="") as file:
        return [(row["text"].strip(), row["category"]) for row in csv.DictReader(file)]


def scattered(rows: Rows, share: float) -> Rows:
    rng, labels = random.Random(2), sorted({label for _, label in rows})
    return [
        (text, rng.choice([other for other in labels if other != label]))
        if place < share * len(rows)
        else (text, label)
        for place, (text, label) in enumerate(rows)
    ]


def shown(found: dict[str, Any]) -> str:
    if found["verdict"] is None:
        return "{difference:+.1f} from one seed".format(**found)
    return "{difference:+.1f} [{low:+.1f}, {high:+.1f}] {verdict}".format(**found)
