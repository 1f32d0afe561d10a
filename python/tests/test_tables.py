"""Rows in memory read as their files do, and come back in the type that they had."""

import json
import math
import uuid
from pathlib import Path

import datapalate as dp
import datasets
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from conftest import INTENTS


def with_class_label(rows):
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=INTENTS[::-1])
    )
    return datasets.Dataset.from_list(rows, features=features)


def with_own_index(rows):
    frame = pd.DataFrame(rows).astype({"label": pd.CategoricalDtype(INTENTS[::-1], ordered=True)})
    frame["size"] = pd.cut(frame["text"].str.len(), 3)
    return frame.set_axis(
        pd.Index([f"the row that is number {n}" for n in frame.index], name="key")
    )


TABLES = [list, pd.DataFrame, with_own_index, pl.DataFrame, pa.Table.from_pylist, with_class_label]


def test_every_table_gives_the_tokens_of_its_file(task, train, command):
    pd.DataFrame(train).to_csv("train.csv", index=False)
    of_file = command("check", "task", "train.csv")
    for table in TABLES:
        found = dp.check(task, table(train))
        assert (found.tokens_sha256, found.categories.to_dict()) == (
            of_file["tokens_sha256"],
            of_file["categories"],
        )
    chosen = with_class_label(train).select([5, 2])
    assert (
        dp.check(task, chosen).tokens_sha256 == dp.check(task, [train[5], train[2]]).tokens_sha256
    )


def test_a_transform_is_heeded_and_columns_that_are_not_read_may_hold_anything(task, train):
    alike = datasets.Dataset.from_list(train).with_transform(
        lambda rows: {**rows, "label": [INTENTS[0]] * len(rows["text"])}
    )
    assert dp.check(task, alike).categories.to_dict() == {INTENTS[0]: len(train)}
    odd = [{**row, "key": uuid.uuid4(), "raw": b"\xff", "far": math.inf} for row in train]
    for rows in [odd, pd.DataFrame(odd), pl.DataFrame(train).with_columns(note=None)]:
        assert dp.check(task, rows).tokens_sha256 == dp.check(task, train).tokens_sha256


def test_the_arguments_of_calls_keep_their_types_and_their_order():
    tool = {"name": "f", "parameters": {name: {"type": "number"} for name in "ab"}}
    rows = [
        {"query": "Go.", "tools": [tool], "answers": [{"name": "f", "arguments": arguments}]}
        for arguments in [{"a": 1, "b": 2}, {"b": 0.5, "a": 3}]
    ]
    Path("calls.json").write_text(json.dumps(rows))
    found = [dp.check("tool-repair", given) for given in ["calls.json", pd.DataFrame(rows)]]
    assert found[0].ok and found[0].tokens_sha256 == found[1].tokens_sha256


def test_a_table_and_its_file_share_their_trials(task, train, command):
    pd.DataFrame(train).to_csv("train.csv", index=False)
    of_file = command("compare", "task", "train.csv", "--seeds", "1")
    assert dp.compare(task, {"mine": pd.DataFrame(train)}, seeds=1, dry_run=True).seconds == 0
    found = dp.compare(task, {"mine": pd.DataFrame(train)}, seeds=1).datasets[0]
    assert (found.name, found.scores) == ("mine", of_file["datasets"][0]["scores"])


@pytest.mark.parametrize("missing", [None, math.nan, pd.NA])
def test_a_missing_label_is_refused_with_its_row_and_field(task, train, missing):
    train[3]["label"] = missing
    for rows in [train, pd.DataFrame(train)]:
        with pytest.raises(dp.InputError, match="mine") as raised:
            dp.compare(task, {"mine": rows})
        assert (raised.value.row, raised.value.field) == (3, "label")
        assert not dp.check(task, rows).ok


@pytest.mark.parametrize("table", TABLES[:1] + TABLES[2:])
def test_cleaned_rows_have_the_type_of_the_original(task, train, table):
    spoilt = [dict(row) for row in train]
    for at, row in enumerate(spoilt[::4]):
        row["label"] = INTENTS[(INTENTS.index(row["label"]) + 1 + at % 2) % 3]
    given = table([*spoilt, spoilt[1]])
    found = dp.audit(task, given, no_proof=True, out="out")
    assert type(found.cleaned) is type(given) and len(found.suspicion) == len(given)
    worst = sorted(range(len(train)), key=lambda at: -found.suspicion[at])[:10]
    assert all(at % 4 == 0 for at in worst) and found.counts.changed and found.counts.removed
    assert (
        dp.check(task, found.cleaned).tokens_sha256
        == dp.check(task, found["cleaned"]).tokens_sha256
    )
    assert (
        dp.check(task, found.cleaned).categories.to_dict()
        == dp.check(task, found["cleaned"]).categories.to_dict()
    )
    if table is with_own_index:
        assert found.cleaned.dtypes.equals(given.dtypes)
        assert found.cleaned["text"].equals(given["text"][found.cleaned.index])
        mended = given.index[worst[0]]
        assert found.cleaned["label"][mended] == train[worst[0]]["label"] != given["label"][mended]
    if table is with_class_label:
        assert found.cleaned.features == given.features


def test_a_row_without_a_label_keeps_its_place(task, train):
    given = with_class_label([{"text": "What is this?", "label": -1}, *train])
    found = dp.audit(task, given, no_proof=True, out="out")
    assert len(found.suspicion) == len(given) and found.cleaned[0] == given[0]
    assert not found.suspicion[0] > 0 and not any(map(math.isnan, found.suspicion[1:]))


def test_what_is_no_table_is_refused(task, train):
    for wrong in [{"text": ["a"]}, datasets.DatasetDict(train=with_class_label(train)), ["a"]]:
        with pytest.raises(TypeError, match="one split"):
            dp.check(task, wrong)
    with pytest.raises(dp.InputError, match="--no-such"):
        dp.check(task, train, no_such=1)
