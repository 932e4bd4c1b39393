"""The workflows and actions, as text."""

import os
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from torchrl_bench.base import paths

GITHUB = paths.PROJECT / ".github"

WORKFLOWS = [*GITHUB.glob("workflows/*.yml"), *paths.PROJECT.glob("docs/examples/*.yml")]

ACTIONS = list(GITHUB.glob("actions/*/action.yml"))


def test_actionlint_accepts_the_workflows_the_examples_and_the_actions_steps(tmp_path):
    program = shutil.which("actionlint", path=f"{sys.prefix}/actionlint/bin:{os.environ['PATH']}")
    if not program:
        pytest.skip("actionlint is not installed")
    shutil.copytree(GITHUB, tmp_path / ".github")
    (tmp_path / ".git").mkdir()
    runners = "self-hosted-runner: {labels: [mt-l-x86aavx2-11-41-a10g]}"
    (tmp_path / ".github" / "actionlint.yaml").write_text(runners)
    folder = tmp_path / ".github" / "workflows"
    for file in WORKFLOWS:
        local = re.sub(r"OWNER/torchrl-bench(\S+)@COMMIT", r".\1", file.read_text())
        (folder / file.name).write_text(local)
    # It reads only the inputs of an action, so the steps go into a workflow.
    for file in ACTIONS:
        action = yaml.safe_load(file.read_text())
        inputs = {name: {"type": "string"} for name in action.get("inputs", {})}
        job = {"runs-on": "ubuntu-latest", "steps": action["runs"]["steps"]}
        workflow = {"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}
        (folder / f"{file.parent.name}.yml").write_text(yaml.safe_dump(workflow))
    done = subprocess.run([program], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_measured_code_never_meets_a_write_token_and_no_expression_reaches_a_shell():
    for file in WORKFLOWS:
        workflow = yaml.safe_load(file.read_text())
        assert "pull_request_target" not in workflow[True]
        for job in workflow["jobs"].values():
            writes = "write" in job.get("permissions", workflow["permissions"]).values()
            measures = re.search(r"actions/gate|bench run|\.ci/run|actions/cache", str(job))
            assert not (writes and (measures or "pull_request" in workflow[True]))
            assert not any("${{" in step.get("run", "") for step in job["steps"])
    for file in ACTIONS:
        for step in yaml.safe_load(file.read_text())["runs"]["steps"]:
            assert "${{" not in step.get("run", "") and ("run" in step) == ("shell" in step)
            if file.parent.name == "comment":
                assert not re.search("checkout|cache", step.get("uses", ""))


@pytest.mark.parametrize("file", ["actions/gate/action.yml", "workflows/nightly.yml"])
def test_each_saves_the_paths_that_it_restores_and_torch_apart_from_the_traces(file):
    content = yaml.safe_load((GITHUB / file).read_text())
    steps = (content.get("runs") or content["jobs"]["measure"])["steps"]
    restored, saved = (
        {s["with"]["key"]: s["with"]["path"] for s in steps if f"cache/{verb}" in s.get("uses", "")}
        for verb in ("restore", "save")
    )
    # GitHub finds a cache only under the same list of paths.
    assert restored == saved
    torch, traces = restored.values()
    assert f"!{traces}" in torch.splitlines()


def test_a_time_out_reaches_the_tool_and_not_only_its_shell():
    jobs = yaml.safe_load((GITHUB / "workflows" / "nightly.yml").read_text())["jobs"]
    limited = [step for job in jobs.values() for step in job["steps"] if "timeout-minutes" in step]
    assert limited and all(step["run"].startswith("exec ") for step in limited)


def test_pytorch_rl_gates_changes_of_the_library_and_takes_a_gpu_only_by_label():
    workflow = yaml.safe_load((paths.PROJECT / "docs/examples/pytorch-rl.yml").read_text())
    assert all("torchrl/**" in event["paths"] for event in workflow[True].values())
    cpu, gpu = workflow["jobs"].values()
    # A job that is skipped for some labels would replace the verdict of an earlier run.
    assert cpu["runs-on"] == "ubuntu-latest" and "if" not in cpu
    assert "pull_request.labels" in gpu["if"] and "--shm-size" in gpu["container"]["options"]
    nvcc = re.findall(r"cuda:(\d+)\.(\d+)", gpu["container"]["image"])[0]
    assert gpu["env"]["TORCHRL_BENCH_TORCH_INDEX"] == "cu" + "".join(nvcc)
