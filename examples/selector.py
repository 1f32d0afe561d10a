"""A selector that takes one row of each label in turn."""

from typing import Any

import datapalate as dp


def varied(pool: list[dict[str, Any]]) -> list[int]:
    turns: dict[int, int] = {}
    taken: dict[str, int] = {}
    for at, row in enumerate(pool):
        turns[at] = taken[row["label"]] = taken.get(row["label"], 0) + 1
    return sorted(turns, key=lambda at: turns[at])


if __name__ == "__main__":
    print(dp.run("intent-labels", selector=varied))
