"""Do a small model's verdicts hold for a larger one?

python transfer.py DATA FOLDER [SIZE…], where DATA holds wrench-trec and banking77, and the sizes are
SmolLM2's. The first is the judge, and the default is 135M 360M. 1.7B is slow, so as a larger model
it gets only the pairs on which the judge gave a verdict.
"""

import random
import sys
from collections.abc import Container
from pathlib import Path
from typing import Any

from driving import Rows, banking, datapalate, scattered, shown, trec, write

ROWS = 200
# Of a larger model, only the sign of a difference is used.
SEEDS = {"135M": 3, "360M": 2, "1.7B": 1}
HEADER = ("prompt", "completion")
INTENTS = 10
# Each has the recipe that `init` gives it.
MODELS: dict[str, list[str]] = {
    "135M": [],
    "360M": ["--model", "HuggingFaceTB/SmolLM2-360M-Instruct"],
    "1.7B": ["--model", "HuggingFaceTB/SmolLM2-1.7B-Instruct"],
}


def drawn(rows: Rows, seed: int = 1) -> Rows:
    return random.Random(seed).sample(rows, ROWS)


def questions(data: Path) -> tuple[Rows, Rows, dict[str, Rows]]:
    """The items, the clean rows, and each dataset that is set against those."""
    every = trec(data, "train")
    clean = drawn(every)
    others = {
        "rules' votes": drawn(trec(data, "train", by_votes=True)),
        "10% scattered": scattered(clean, 0.1),
        "half the rows": clean[: ROWS // 2],
        "a quarter, four times": clean[: ROWS // 4] * 4,
        "no LOC": drawn([row for row in every if row[1] != "LOC"]),
        "prompts in a template": [(f"Question: {text}\nType:", label) for text, label in clean],
        "only 'what' questions": drawn([row for row in every if row[0].startswith("what")]),
    }
    return trec(data, "test"), clean, others


def cards(data: Path) -> tuple[Rows, Rows, dict[str, Rows]]:
    """The same, of the first intents that are about cards."""
    every = banking(data, "train")
    intents = sorted({label for _, label in every if "card" in label})[:INTENTS]
    every = [row for row in every if row[1] in intents]
    clean, swapped = drawn(every), {intents[0]: intents[1], intents[1]: intents[0]}
    others = {
        "30% scattered": scattered(clean, 0.3),
        "two intents swapped": [(text, swapped.get(label, label)) for text, label in clean],
        "three quarters of the rows": clean[: 3 * ROWS // 4],
        "prompts in capitals": [(text.upper(), label) for text, label in clean],
        "another draw": drawn(every, seed=3),
    }
    return [row for row in banking(data, "test") if row[1] in intents], clean, others


def judged(data: Path, folder: Path, size: str, skipped: Container[str] = ()) -> dict[str, Any]:
    found = {}
    for name, (items, clean, others) in {"trec": questions(data), "cards": cards(data)}.items():
        task, model = f"{name}-{size}", MODELS[size]
        test = write(folder / f"{name}-test.csv", HEADER, items)
        if not (folder / task).exists():
            datapalate(folder, "init", task, "--kind", "chat", "--eval", test, *model)
        first = write(folder / f"{name}.csv", HEADER, clean)
        for place, (change, rows) in enumerate(others.items()):
            if f"{name}, {change}" in skipped:
                continue
            second = write(folder / f"{name}-{place}.csv", HEADER, rows)
            result = datapalate(folder, "compare", task, first, second, f"--seeds={SEEDS[size]}")
            pair = result["pairs"][0]
            print(f"{size} {name}, {change}: {shown(pair)}; soft {shown(pair['soft'])}", flush=True)
            found[f"{name}, {change}"] = pair
    return found


def is_told(found: dict[str, Any]) -> bool:
    return found["verdict"] in ("better", "worse")


def agreement(name: str, small: dict[str, Any], large: dict[str, Any]) -> None:
    told = [pair for pair, found in small.items() if is_told(found)]
    wrong = [pair for pair in told if small[pair]["difference"] * large[pair]["difference"] <= 0]
    print(f"{name}: {len(told)} verdicts of {len(small)}, and {len(told) - len(wrong)} agree")
    for pair in wrong:
        print(f"  reversed: {pair}: {shown(small[pair])}, against {shown(large[pair])}")


if __name__ == "__main__":
    data, folder = map(Path, sys.argv[1:3])
    judge, *larger = sys.argv[3:] or ["135M", "360M"]
    small = judged(data, folder, judge)
    untold = [name for name, pair in small.items() if not (is_told(pair) or is_told(pair["soft"]))]
    for size in larger:
        large = judged(data, folder, size, untold if size == "1.7B" else ())
        agreement(f"The metric, against {size}", small, large)
        soft = {name: pair["soft"] for name, pair in small.items()}
        agreement(f"The soft verdict, against {size}", soft, large)
