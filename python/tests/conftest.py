import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import datapalate as dp
import pytest

DATA = Path(os.environ["DATAPALATE_TEST_DATA"])
COMMAND = Path(sys.executable).with_name("datapalate")
INTENTS = ["card_arrival", "exchange_rate", "terminate_account"]
# A few seconds a training.
QUICK = {"epochs": 2, "batch": 16, "eval_rows": 100}


@pytest.fixture(autouse=True)
def place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["DATAPALATE_STORE", "DATAPALATE_CACHE", "XDG_CONFIG_HOME"]:
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    return tmp_path


def questions(split):
    with (DATA / "banking77" / f"{split}.csv").open(encoding="utf-8", newline="") as file:
        rows = [{"text": row["text"], "label": row["category"]} for row in csv.DictReader(file)]
    return [row for row in rows if row["label"] in INTENTS]


@pytest.fixture
def train():
    return questions("train")[::4]


@pytest.fixture
def task():
    return dp.init("task", eval=questions("test"), **QUICK)


@pytest.fixture
def pooled(train):
    return dp.init("pooled", eval=questions("test"), pool=train, rows_per_dataset=16, **QUICK)


@pytest.fixture
def command():
    def run(*words):
        done = subprocess.run([COMMAND, *words, "--json"], stdout=subprocess.PIPE, check=True)
        return json.loads(done.stdout)

    return run
