"""Interrupts, threads, notebooks, and all that starts other programs."""

import os
import pickle
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import datapalate as dp
import nbclient
import nbformat
import pytest
from conftest import DATA


def trainings():
    with sqlite3.connect(Path(os.environ["DATAPALATE_STORE"], "store.sqlite")) as store:
        return store.execute("SELECT id FROM trials WHERE checkpoint NOT NULL").fetchall()


def test_other_threads_run_and_an_interrupt_keeps_what_is_trained(task, train):
    # A shell starts its background jobs with interrupts ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    dp.compare(task, [train], seeds=1)

    def interrupt():
        while len(trainings()) < 2:
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        dp.compare(task, [train], seeds=6)
    children = Path(f"/proc/self/task/{os.getpid()}/children").read_text()
    done = trainings()
    assert not children and 2 <= len(done) < 6
    assert len(dp.compare(task, [train], seeds=6).datasets[0].scores) == 6
    assert set(trainings()) > set(done) and len(trainings()) == 6


def test_a_result_shows_its_verdict_and_keeps_names_as_text(task, train, capsys):
    swapped = [
        {**row, "label": other["label"]} for row, other in zip(train, train[::-1], strict=True)
    ]
    found = dp.compare(task, {"<b>bad": swapped, "good": train}, seeds=2, fail_if="worse", jobs=2)
    assert "started" in capsys.readouterr().err
    assert (found.pairs[0].verdict, found.ok) == ("worse", False)
    assert repr(found).startswith("<b>bad is worse than good")
    assert found.to_pandas()["soft.verdict"][0] == "worse"
    view = found._repr_html_()
    assert "&lt;svg" in view and "<b>" not in view and "&lt;b&gt;bad is worse" in view
    assert pickle.loads(pickle.dumps(found)).to_dict() == found.to_dict()


def test_an_agent_in_the_sandbox_has_this_python_and_no_generator():
    Path("agent.py").write_text(
        "import pytest, sysconfig, pathlib\n"
        "[ours] = pathlib.Path(sysconfig.get_path('platlib')).glob('datapalate/_native.*.so')\n"
        "assert not ours.is_file()\n"
    )
    Path("task").mkdir()
    built_in = Path(__file__).parents[2] / "crates/tasks/builtin/intent-labels/task.toml"
    Path("task/task.toml").write_text(
        built_in.read_text().replace("references = 3", "references = 1")
    )
    run = dp.run("task", "cmd:python3 agent.py", rows_per_dataset=8).runs[0]
    assert (run.isolation, run.ending) == ("namespaces", "finished")


def test_the_torch_engine_uses_this_python(task, train):
    found = dp.calibrate(task, data=train, rungs=["original"], seeds=1, engine="torch")
    assert found.engine == "torch-1" and found.rungs[0].mean > 80


def test_the_wheel_needs_no_other_package(train):
    wheel = os.environ["DATAPALATE_TEST_WHEEL"]
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    install = ["--python", "bare/bin/python", "install", "--quiet", "--no-index", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    Path("json.py").write_text("raise SystemExit('the current folder was imported from')")
    script = f"import datapalate as dp; assert dp.init('task', eval={train!r}).classes"
    subprocess.run(["bare/bin/python", "-I", "-c", script], check=True)
    subprocess.run(["bare/bin/datapalate", "tasks", "show", "task"], check=True)


def test_the_notebook_runs(monkeypatch):
    for name in ["samplesTest.csv", "samples10000valMed.csv"]:
        Path(name).symlink_to(DATA / "noisy-ag-news" / name)
    notebook = nbformat.read(Path(__file__).parents[2] / "examples/audit.ipynb", as_version=4)
    [sizes] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    sizes.source = "ROWS, ITEMS, OPTIONS, SEEDS = 120, 100, {'epochs': 1}, 2"
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    nbclient.execute(notebook)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("\r" in output.get("text", "") for output in outputs)
    views = [output.get("data", {}).get("text/html", "") for output in outputs]
    assert sum("<iframe" in view for view in views) == 2
