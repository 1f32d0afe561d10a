"""Needs the Slurm that `.ci/slurm` starts."""

import os
from pathlib import Path

import datapalate as dp


def test_jobs_on_slurm_give_the_scores_of_this_process(task, train, capsys):
    # Never a cluster that someone else's work is on.
    assert os.environ["SLURM_CONF"] == os.environ["DATAPALATE_TEST_SLURM_CONF"]
    spec = Path("task/task.toml")
    spec.write_text(spec.read_text().replace("[recipe]\n", '[recipe]\nprecision = "f32"\n'))
    there = dp.compare(task, [train], seeds=1, executor="slurm", store="there")
    assert "Slurm job" in capsys.readouterr().err
    here = dp.compare(task, [train], seeds=1)
    assert there.datasets[0].scores == here.datasets[0].scores
