"""Stands in for `python -c`, with a Harbor that parses as usual and then starts no container.

Each task's name says how its trial ends, and Harbor's own models write the results.
"""

import subprocess
import sys
from typing import Any


def execute(config: Any, **_: Any) -> None:
    from harbor.agents.terminus_2.terminus_2 import Terminus2Options
    from harbor.models.agent.context import AgentContext
    from harbor.models.trial.config import TaskConfig, TrialConfig
    from harbor.models.trial.result import AgentInfo, ExceptionInfo, TrialResult
    from harbor.models.verifier.result import VerifierResult

    (agent,), (dataset,) = config.agents, config.datasets
    options = Terminus2Options.model_validate(agent.kwargs, extra="forbid")
    assert (agent.name, config.environment.type.value) == ("terminus-2", "daytona")
    assert agent.model_name.startswith("openai/model-") and options.api_base.endswith("/v1")
    assert (options.temperature, options.interleaved_thinking) == (0.6, True)
    assert options.llm_call_kwargs == {"max_tokens": 8}
    assert options.model_info["max_output_tokens"] == 7168
    for name in dataset.task_names:
        task = TaskConfig(path=dataset.path / name)
        assert (task.path / "task.toml").is_file()
        error, _dash, reward = name.partition("-")
        trial = TrialResult(
            task_name=f"suite/{name}",
            trial_name=f"{name}__x",
            trial_uri="file:///trial",
            task_id=task.get_task_id(),
            task_checksum="0",
            config=TrialConfig(task=task),
            agent_info=AgentInfo(name=agent.name, version="2"),
            agent_result=AgentContext(n_output_tokens=int(reward != "0.0")),
            verifier_result=VerifierResult(rewards={"reward": float(reward)}) if reward else None,
        )
        if error != "fine":
            trial.exception_info = ExceptionInfo.from_exception(type(error, (Exception,), {})())
        folder = config.jobs_dir / config.job_name / trial.trial_name
        folder.mkdir(parents=True)
        (folder / "result.json").write_text(trial.model_dump_json())


def run(command: list[str], **_: Any) -> None:
    from harbor.cli import jobs
    from harbor.cli.main import app

    assert command[1:3] == ["-c", "from harbor.cli.main import app; app()"]
    subprocess.run, jobs._execute_job = real_run, execute
    app(command[3:], standalone_mode=False)


real_run = subprocess.run
script, sys.argv = sys.argv[2], ["-c", *sys.argv[3:]]
if sys.argv[1] == "run":
    import harbor.cli.main  # noqa: F401

    subprocess.run = run  # type: ignore[assignment]
exec(script, {"__name__": "__main__"})
