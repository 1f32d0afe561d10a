"""Does `audit` find the wrong rows, and is its file better?

python audit.py DATA FOLDER SEEDS [CASE…], where DATA holds wrench-trec, noisy-ag-news, banking77
and e2e-cleaned. It scores the rows' order beside cleanlab's, and trains on each file with SEEDS
seeds, which may be 0. A case is trec, news, banking or e2e, perhaps with an ending: -true, or for
labels -faulty-items or -few-items. It needs `pip install cleanlab sentence-transformers`.
"""

import csv
import json
import random
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from driving import Rows, banking, datapalate, scattered, shown, trec, write
from sentence_transformers import SentenceTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold

ROWS = 2000
CHAT_ROWS = 600
# A fifth of them become the task's feedback split, which are the trusted rows.
ITEMS = 500
MOST_JUDGED = 2000
SEED = 2027


@dataclass
class Case:
    given: Rows
    true: Rows
    test: Rows
    header: tuple[str, str] = ("text", "label")


def drawn(rows: Rows, count: int = ROWS) -> Rows:
    return random.Random(SEED).sample(rows, min(count, len(rows)))


def table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def questions(data: Path) -> Case:
    given, true = (drawn(trec(data, "train", by_votes)) for by_votes in (True, False))
    return Case(given, true, trec(data, "test"))


def news(data: Path) -> Case:
    train = table(data / "noisy-ag-news/samples10000valMed.csv")
    given, true = (drawn([(row["text"], row[name]) for row in train]) for name in ("label", "gt"))
    test = [(row["text"], row["label"]) for row in table(data / "noisy-ag-news/samplesTest.csv")]
    return Case(given, true, drawn(test, MOST_JUDGED))


def intents(data: Path) -> Case:
    true = drawn(banking(data, "train"))
    return Case(scattered(true, 0.2), true, drawn(banking(data, "test"), MOST_JUDGED))


def restaurants(data: Path) -> Case:
    """Descriptions that were written from one list of facts stay on one side."""
    sources: dict[str, list[dict[str, str]]] = {}
    for row in table(data / "e2e-cleaned/devel-fixed.no-ol.csv"):
        sources.setdefault(row["orig_mr"], []).append(row)
    groups = random.Random(SEED).sample(list(sources.values()), len(sources))
    test = [(row["ref"], row["mr"]) for group in groups[: ITEMS // 2] for row in group[:2]]
    train = [row for group in groups[ITEMS // 2 :] for row in group]
    given, true = (
        drawn([(row["ref"], row[name]) for row in train], CHAT_ROWS) for name in ("orig_mr", "mr")
    )
    return Case(given, true, test, ("prompt", "completion"))


def mended(case: Case) -> Case:
    return replace(case, given=case.true)


def with_faulty_items(case: Case) -> Case:
    """The last rows of the file become the items, with their faults."""
    kept = len(case.given) - ITEMS
    return Case(case.given[:kept], case.true[:kept], case.given[kept:])


def with_few_items(case: Case) -> Case:
    """The same rows, with too few items to learn from."""
    return replace(with_faulty_items(case), test=case.test[:40])


SOURCES = {"trec": questions, "news": news, "banking": intents, "e2e": restaurants}
CHANGES = {"true": mended, "faulty-items": with_faulty_items, "few-items": with_few_items}


def cleanlab(rows: Rows, trusted: Rows) -> tuple[list[float], list[bool]]:
    """Its recipe for text, with the trusted rows among those that each fold trains on."""
    texts, names = zip(*rows, *trusted, strict=True)
    classes, labels = np.unique(names, return_inverse=True)
    vectors = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(list(texts))
    own, chances = labels[: len(rows)], np.zeros((len(rows), len(classes)))
    for others, asked in StratifiedKFold(5).split(own, own):
        learnt = [*others, *range(len(rows), len(texts))]
        model = LogisticRegression(max_iter=400).fit(vectors[learnt], labels[learnt])
        chances[np.ix_(asked, model.classes_)] = model.predict_proba(vectors[asked])
    suspicion = 1 - get_label_quality_scores(own, chances)
    return list(suspicion), list(find_label_issues(own, chances, n_jobs=1))


def is_wrong(given: tuple[str, str], true: tuple[str, str]) -> bool:
    """The order of an answer's facts is no fault."""
    return set(given[1].split(", ")) != set(true[1].split(", "))


def measure(case: Case, folder: Path, seeds: int) -> None:
    kind = "classification" if case.header[1] == "label" else "chat"

    def task(name: str, items: Rows) -> str:
        file = write(folder / f"{name}.csv", case.header, items)
        if not (folder / name).exists():
            datapalate(folder, "init", name, "--kind", kind, "--eval", file)
        return name

    audited = task("audited", case.test[:ITEMS])
    lines = (folder / audited / "feedback.jsonl").read_text(encoding="utf-8").splitlines()
    seen = {row.get("text") or row["messages"][0]["content"] for row in map(json.loads, lines)}
    original, start = write(folder / "original.csv", case.header, case.given), time.monotonic()
    audit = datapalate(folder, "audit", audited, original, "--out", "out", "--no-proof")
    print(f"  {time.monotonic() - start:.0f} s; {audit['counts']}; {audit['plan']}")

    orders, rivals = {"audit": [row["suspicion"] for row in audit["rows"]]}, []
    if kind == "classification":
        trusted = [row for row in case.test[:ITEMS] if row[0] in seen]
        orders["cleanlab"], flagged = cleanlab(case.given, trusted)
        kept = [row for row, is_flagged in zip(case.given, flagged, strict=True) if not is_flagged]
        rivals.append(write(folder / "cleanlab.csv", case.header, kept))
        print(f"  cleanlab flags {sum(flagged)}")
    wrong = list(map(is_wrong, case.given, case.true))
    if any(wrong):
        rivals.append(write(folder / "true.csv", case.header, case.true))
        for name, order in orders.items():
            precision = 100 * average_precision_score(wrong, order)
            print(f"  {name}: average precision {precision:.1f}, with {sum(wrong)} rows wrong")
    if not seeds:
        return

    judge = task("judge", [row for row in case.test if row[0] not in seen])
    files = [audit["cleaned"], original, *(rivals if any(wrong) else [])]
    found = datapalate(folder, "compare", judge, *files, f"--seeds={seeds}")
    scores = [dataset["combined"]["score"] for dataset in found["datasets"][: len(files)]]
    for file, score in zip(files, scores, strict=True):
        print(f"  {file}: {score:.1f}")
    for pair in found["pairs"][: len(files) - 1]:
        print(f"  {pair['a']} - {pair['b']}: {shown(pair)}; soft {shown(pair['soft'])}")
    if any(wrong):
        print(f"  closes {(scores[0] - scores[1]) / (scores[-1] - scores[1]):.0%} of the gap")


if __name__ == "__main__":
    data, folder = map(Path, sys.argv[1:3])
    for name in sys.argv[4:] or SOURCES:
        print(name, flush=True)
        source, _, change = name.partition("-")
        case = CHANGES[change](SOURCES[source](data)) if change else SOURCES[source](data)
        measure(case, folder / name, int(sys.argv[3]))
