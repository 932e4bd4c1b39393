"""The site's address, and its descriptions of benchmarks."""

import pytest

from torchrl_bench.history.result_schema import Benchmark
from torchrl_bench.site.descriptions import describe
from torchrl_bench.site.regressions import public_address


@pytest.mark.parametrize(
    ("cname", "server", "repository", "address"),
    [
        (None, "", "", ""),
        ("\n", "https://github.com", "Me/Bench", "https://me.github.io/Bench/"),
        (None, "https://github.com", "Me/me.github.io", "https://me.github.io/"),
        (None, "https://github.example", "Me/bench", ""),
        ("bench.example\r\n", "https://github.com", "Me/bench", "https://bench.example/"),
    ],
)
def test_the_public_address(tmp_path, monkeypatch, cname, server, repository, address):
    monkeypatch.setenv("GITHUB_SERVER_URL", server)
    monkeypatch.setenv("GITHUB_REPOSITORY", repository)
    if cname:
        (tmp_path / "CNAME").write_text(cname)
    assert public_address(tmp_path) == address


def test_a_class_is_described_after_the_base_that_times_it_in_any_file(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "bases.py").write_text(
        'class Tool:\n "Machinery."\n'
        'class Step(Tool):\n "One step."\n def time_it(self): pass\n'
        'class Rare(Step):\n "Seldom run."\n'
    )
    (tmp_path / "mine.py").write_text(
        'from .shared.bases import Rare\nclass Wide(Rare):\n "Of 64 envs."\n'
        'class Loop(Loop):\n "Its own base."\n'
    )
    for name, expected in ("Wide", "One step. Of 64 envs."), ("Loop", "Its own base."):
        benchmark = Benchmark(name=f"mine.{name}.time_it", version="1", params=[], param_names=[])
        assert describe(benchmark, tmp_path).workload == expected
