"""Python functions as selectors, agents and scorers, and the examples that show them."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import datapalate as dp
import pytest

sys.path.append(str(Path(__file__).parents[2] / "examples"))

CAPITALS = [{"prompt": f"Say {n}.", "completion": str(n)} for n in range(14)]
CHAT = {"kind": "chat", "layers": "top-1", "max_new_tokens": 2}


def test_a_selector_and_an_agent_are_scored_beside_a_built_in_one(pooled):
    from selector import varied

    def cautious(tools):
        with pytest.raises(dp.InputError, match="16"):
            tools.call("train_and_eval", dataset_path=tools.write("all.jsonl", tools.pool))
        assert "## Budget" in tools.briefing
        tools.call("train_and_eval", dataset_path=tools.write("few.jsonl", tools.pool[:5]))

    found = dp.run(pooled, ["random", cautious], selector=varied)
    runs = {run.agent: run for run in found.runs}
    assert {name: run.rows for name, run in runs.items()} == {
        "random": 16,
        "cautious": 5,
        "varied": 16,
    }
    assert runs["varied"].isolation == "none" and found.ok
    assert runs["varied"].target.score > runs["cautious"].target.score
    assert len(found.to_pandas()) == 3 and "varied" in repr(dp.report())


def test_a_functions_exception_is_raised_and_is_no_score(pooled, command):
    with pytest.raises(ZeroDivisionError):
        dp.run(pooled, selector=lambda pool: [1 // 0])
    with pytest.raises(dp.Error, match="comes twice"):
        dp.run(pooled, selector=lambda pool: [0, 0])
    with pytest.raises(dp.InputError, match="returned nothing"):
        dp.run(pooled, selector=lambda pool: pool.reverse())
    with pytest.raises(dp.InputError, match="made without a scorer"):
        dp.run(pooled, "random", scorer=lambda item: 1)
    assert {run["status"] for run in command("runs", "list")["runs"]} == {"interrupted"}


def test_an_agent_may_cause_any_number_of_events_and_may_run_out_of_time(pooled):
    def busy(tools):
        tools.call("train_and_eval", dataset_path=tools.write("few.jsonl", tools.pool[:5]))
        for number in range(100_000):
            tools.call("model_embed", texts=[f"text {number}"])

    run = dp.run(pooled, busy, time_limit=12).runs[0]
    assert (run.status, run.rows, run.ending_cause) == ("finished", 5, "seconds")


def test_a_language_model_judges_free_text(monkeypatch):
    asked = []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            answer = json.loads(asked[-1]["messages"][-1]["content"])["right_answer"]
            reply = {"choices": [{"message": {"content": "No" if int(answer) % 2 else "Yes."}}]}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    server = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    from judge import judge

    scorer = judge(f"http://127.0.0.1:{server.server_port}/v1", "m")
    task = dp.init("task", eval=CAPITALS, scorer=scorer, **CHAT)
    rows = [{"prompt": "Count.", "completion": "1"}]
    assert dp.compare(task, [rows], seeds=1).datasets[0].mean == 50
    count = len(asked)
    assert dp.compare(task, [rows], seeds=1).datasets[0].mean == 50 and len(asked) == count

    assert dp.compare("task", [rows], seeds=1, scorer=lambda item: 1).datasets[0].mean == 100
    with pytest.raises(dp.InputError, match="from 0 to 1"):
        dp.compare(task, [rows], seeds=1, scorer=lambda item: 7)
    with pytest.raises(dp.InputError, match="needs its `scorer`"):
        dp.compare("task", [rows], seeds=1)
