"""Write expected.json: seeded cases, with SciPy's answers, for the tests in main.rs."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

Case = dict[str, Any]
Array = NDArray[np.float64]

RANDOM = np.random.default_rng(3)


def tied_scores(groups: int, levels: int) -> Array:
    """Draw scores from so few levels that they often tie, but never all."""
    while len(set(scores := RANDOM.integers(levels, size=groups) / 8)) == 1:
        pass
    return np.asarray(scores, dtype=np.float64)


def spearman(scores: Array, axis: int = -1) -> Any:
    predicted = np.arange(scores.shape[axis], 0, -1)
    return stats.pearsonr(stats.rankdata(scores, axis=axis), predicted, axis=axis).statistic


def ranking(groups: int, levels: int) -> Case:
    scores = tied_scores(groups, levels)
    test = stats.permutation_test(
        (scores,),
        # The shift lets SciPy's relative tolerance recognise equal correlations near zero.
        lambda order, axis: spearman(order, axis) + 2,
        permutation_type="pairings",
        alternative="greater",
        n_resamples=np.inf,
    )
    correlation = stats.spearmanr(np.arange(groups, 0, -1), scores).statistic
    return {"scores": scores.tolist(), "spearman": correlation, "p_value": test.pvalue}


def several_runs(sizes: list[int], levels: int) -> Case:
    """List every combination of every run's orders."""
    runs = [tied_scores(groups, levels) for groups in sizes]
    sums = np.zeros(1)
    for run in runs:
        sums = np.add.outer(sums, spearman(np.array(list(itertools.permutations(run))))).ravel()
    observed = sum(spearman(run) for run in runs)
    return {
        "runs": [run.tolist() for run in runs],
        "spearman": observed / len(runs),
        "p_value": np.mean(sums >= observed - 1e-9),
    }


def summary(count: int) -> Case:
    values = RANDOM.normal(40, 3, count).round(2)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    return {"values": values.tolist(), "deviation": stats.tstd(values), "low": low, "high": high}


def wilson(successes: int, count: int) -> Case:
    low, high = stats.binomtest(successes, count).proportion_ci(method="wilson")
    return {"successes": successes, "count": count, "low": low, "high": high}


def welch(seeds: int, gap: float) -> Case:
    a, b = RANDOM.normal(gap, 1, seeds).round(3), RANDOM.normal(0, 2, seeds).round(3)
    test = stats.ttest_ind(a, b, equal_var=False)
    low, high = test.confidence_interval()
    return {"a": a.tolist(), "b": b.tolist(), "p_value": test.pvalue, "low": low, "high": high}


def crossed(seeds: int, items: int) -> Case:
    """Work out the interval from the mean squares of a two-way analysis of variance."""
    table = RANDOM.normal(size=(seeds, items)) + RANDOM.normal(0, 2, items)
    table = (table + RANDOM.normal(0, 2, (seeds, 1))).round(2)
    by_seed, by_item = table.mean(axis=1), table.mean(axis=0)
    residuals = table - by_seed[:, None] - by_item + table.mean()
    interaction = (residuals**2).sum() / ((seeds - 1) * (items - 1)) / table.size
    margin = np.hypot(
        stats.t.ppf(0.975, items - 1) * np.sqrt(stats.sem(by_item) ** 2 - interaction),
        stats.t.ppf(0.975, seeds - 1) * stats.sem(by_seed),
    )
    return {"seeds": table.tolist(), "low": table.mean() - margin, "high": table.mean() + margin}


def main() -> None:
    sizes = [[5, 5], [5, 5, 5], [4, 4, 4, 4], [3, 4, 5, 2], [6, 5], [3] * 8]
    counts = [(0, 1), (1, 3), (6, 30), (7, 18), (0, 400), (3, 400), (130, 400), (400, 400)]
    cases = {
        "rankings": [ranking(n, levels) for n in range(2, 9) for levels in (2, 3, 4, 6, 9, 99)],
        "several_runs": [several_runs(size, levels) for size in sizes for levels in (3, 5, 99)],
        "summaries": [summary(count) for count in (2, 3, 5, 21, 63)],
        "wilson": [wilson(*count) for count in counts],
        "welch": [welch(seeds, gap) for seeds in (3, 5, 10) for gap in (0, 3, 9)],
        "crossed": [crossed(2, 8), crossed(3, 20), crossed(5, 12)],
    }
    sections = (
        f'"{name}": [\n' + ",\n".join(map(json.dumps, section)) + "\n]"
        for name, section in cases.items()
    )
    Path(__file__).with_name("expected.json").write_text("{\n" + ",\n".join(sections) + "\n}\n")


if __name__ == "__main__":
    main()
