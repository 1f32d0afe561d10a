"""nDCG@10 by pytrec_eval, as JSON.

With no arguments: random rankings and judgements, each with its score.
With FOLDER and LENGTH: the default model under sentence-transformers, on a BEIR folder's test set.
"""

import csv
import json
import random
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
Qrels = dict[str, dict[str, int]]
Run = dict[str, dict[str, float]]


def ndcg(qrels: Qrels, run: Run) -> dict[str, float]:
    evaluator = import_module("pytrec_eval").RelevanceEvaluator(qrels, {"ndcg_cut.10"})
    return {query: found["ndcg_cut_10"] for query, found in evaluator.evaluate(run).items()}


def random_cases() -> list[dict[str, Any]]:
    rng = random.Random(0)
    # As text, these sort in another order than as numbers or without case.
    ids = [str(number) for number in range(1, 25)] + ["007", "B", "a", "a-1", "é", "Z9"]
    qrels: Qrels = {}
    run: Run = {}
    for number in range(600):
        grades = [[1], [0, 1, 2, 3], [0], [-1, 0, 2]][number % 4]
        levels = [2, 5, 1024][number % 3]
        judged, found = (rng.sample(ids, rng.randint(1, most)) for most in (16, len(ids)))
        qrels[f"q{number}"] = {name: rng.choice(grades) for name in judged}
        run[f"q{number}"] = {name: rng.randint(-levels, levels) / 1024 for name in found}
    scores = ndcg(qrels, run)
    return [{"qrels": qrels[query], "run": run[query], "ndcg": scores[query]} for query in qrels]


def beir(folder: Path, length: int) -> dict[str, Any]:
    def texts(name: str) -> dict[str, str]:
        with (folder / name).open(encoding="utf-8") as lines:
            rows = [json.loads(line) for line in lines]
        return {str(row["_id"]): f"{row.get('title', '')} {row['text']}".strip() for row in rows}

    qrels: Qrels = {}
    with (folder / "qrels/test.tsv").open(encoding="utf-8") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            qrels.setdefault(row["query-id"], {})[row["corpus-id"]] = int(row["score"])
    corpus, queries = texts("corpus.jsonl"), texts("queries.jsonl")

    model = import_module("sentence_transformers").SentenceTransformer(MODEL, device="cpu")
    model.max_seq_length = length
    asked = model.encode([queries[query] for query in qrels])
    cosines = model.similarity(asked, model.encode(list(corpus.values()))).tolist()
    rows = (dict(zip(corpus, scores, strict=True)) for scores in cosines)
    scores = ndcg(qrels, dict(zip(qrels, rows, strict=True)))
    return {"mean": 100 * sum(scores.values()) / len(scores), "queries": scores}


if __name__ == "__main__":
    print(json.dumps(beir(Path(sys.argv[1]), int(sys.argv[2])) if sys.argv[1:] else random_cases()))
