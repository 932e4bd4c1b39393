"""Following jobs, on a scripted cluster."""

import json
import os

import made_up
import pytest

from torchrl_bench import cli
from torchrl_bench.base.errors import BenchError
from torchrl_bench.history import jobs
from torchrl_bench.history.result_file import Point
from torchrl_bench.history.slurm import Slurm
from torchrl_bench.history.stored import Series
from torchrl_bench.project import backfill


class Scripted:
    """Each submission plays the next act at once."""

    def __init__(self, *acts, outages=()):
        self.acts, self.outages, self.cancelled = list(acts), iter(outages), []

    def submit(self, name, work, logs, avoid):
        self.acts.pop(0)()

    def queue(self, names):
        if error := next(self.outages, None):
            raise error
        return {}

    def cancel(self, names):
        self.cancelled += names


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs.time, "sleep", lambda _: None)
    return jobs.Job("Shard", int, tmp_path)


def ends(job, **ending):
    return lambda: job.ending_file.write_text(json.dumps(ending))


def test_a_job_that_advances_outlasts_time_limits_and_outages(job):
    def advance():
        with (job.folder / "01234567-series.json").open("a") as file:
            file.write("more")

    slurm = Scripted(*[advance] * 9, ends(job, failures=2), outages=[None, *[BenchError()] * 5])
    assert jobs.Follower(slurm).finish([job]) == [jobs.Ending(failures=2)]
    assert not slurm.acts


def test_an_error_is_tried_again_only_by_the_next_command(job):
    slurm = Scripted(ends(job, error="No torch"), ends(job))
    assert jobs.Follower(slurm).finish([job]) == [jobs.Ending(error="No torch")]
    assert jobs.Follower(slurm).finish([job]) == [jobs.Ending()]


def test_a_file_that_comes_late_over_nfs_does_not_send_the_job_again(job, monkeypatch):
    looks = iter([int, int, int, ends(job)])
    monkeypatch.setattr(jobs, "_is_remote", lambda _: True)
    monkeypatch.setattr(jobs.time, "sleep", lambda _: next(looks)())
    assert jobs.Follower(Scripted(int)).finish([job]) == [jobs.Ending()]


def test_another_cluster_is_asked_and_options_beat_variables(tmp_path, monkeypatch):
    for name in "squeue", "scancel":
        script = f'#!/bin/sh\necho "$@" >> {tmp_path}/asked; echo "CLUSTER: far\na|RUNNING|n1"'
        script += f"; env >> {tmp_path}/given"
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    variables = {"SBATCH_TIMELIMIT": "1", "SBATCH_WAIT": "1", "SBATCH_ACCOUNT": "mine"}
    for name, value in (variables | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}).items():
        monkeypatch.setenv(name, value)
    slurm = Slurm(["clusters=far", "time=4:00:00"])
    assert slurm.queue(["a"]) == {"a": "running on n1"}
    slurm.cancel(["a"])
    assert (tmp_path / "asked").read_text().count("--clusters=far") == 2
    assert {name for name in variables if name in (tmp_path / "given").read_text()} == {
        "SBATCH_ACCOUNT"
    }
    assert variables.items() <= os.environ.items()


def test_an_interrupt_cancels_the_jobs(job):
    slurm = Scripted(int, outages=[None, KeyboardInterrupt()])
    with pytest.raises(KeyboardInterrupt):
        jobs.Follower(slurm).finish([job])
    assert slurm.cancelled == [job.name]


def test_a_resumed_shard_does_not_see_the_figures_merged_meanwhile(tmp_path):
    def start_after_storing(commit):
        series = Series(tmp_path / "machine", "env", {"machine": "machine", "python": "3.11"})
        (file := series.file(commit, 1000)).set(made_up.case("step"), Point(2.0))
        series.save(file)
        (series.folder / "machine.json").write_text("{}")
        return backfill._as_at_first_start(series, tmp_path / "shard")

    for seen in map(start_after_storing, ["a" * 40, "b" * 40]):
        assert list(seen.files) == ["a" * 40] and seen.folder.name == "machine"
        assert seen.files["a" * 40].point(made_up.case("step")).value == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--slurm", "ALL"], "The range goes before --slurm"),
        (["--slurm", "comment=a\nreboot"], "NAME=VALUE"),
        (["--slurm", "exclusive=user"], "one whole node"),
        (["--slurm", "--shard", "1/2"], "Leave out --shard"),
        (["--slurm", "--nodes", "0"], "at least 1"),
        (["--nodes", "2"], "is for --slurm"),
        (["--slurm"], "sbatch is not on PATH"),
    ],
)
def test_mistakes(arguments, message, capfd, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert cli.main(["run", *arguments]) == 2
    assert message in capfd.readouterr().err


def test_sbatch_gets_no_variable_that_would_override_an_option(tmp_path, monkeypatch):
    for name in "sbatch", "srun":
        (tmp_path / name).write_text(f"#!/bin/sh\nenv > {tmp_path}/given; echo 'job 7'")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("SBATCH_TIMELIMIT", "1")
    monkeypatch.setenv("SBATCH_ACCOUNT", "mine")
    Slurm(["time=4:00:00"]).submit("a", int, tmp_path / "logs", [])
    given = (tmp_path / "given").read_text()
    assert "SBATCH_ACCOUNT=mine" in given and "SBATCH_TIMELIMIT" not in given
