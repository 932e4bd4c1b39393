"""The commands, settings and case names of release bbcc21e. See tests/promises.py."""

import itertools

import pytest
from promises import INTERFACE, ask, recorded

from torchrl_bench.base import paths
from torchrl_bench.suite import catalog

THEN = recorded("interface")


@pytest.fixture(scope="module")
def now():
    return ask(paths.PROJECT, INTERFACE, *THEN["settings"]["names"])


def test_every_command_keeps_its_arguments_their_arities_and_their_defaults(now):
    for name, then in THEN["arguments"].items():
        assert name in now["arguments"]
        choices = now["arguments"][name]["choices"]
        assert now["arguments"][name] == then | {"choices": choices}, name
        # CHANGELOG.md names the experiments that took the place of the first release's.
        if name != "torchrl-bench calibrate --only":
            assert not choices or set() < set(then["choices"]) <= set(choices), name


def test_no_command_demands_a_new_argument(now):
    commands = {name.rpartition(" ")[0] for name in THEN["arguments"]}
    for name in now["arguments"].keys() - THEN["arguments"].keys():
        assert name.rpartition(" ")[0] not in commands or not now["arguments"][name]["required"]


@pytest.mark.parametrize("kind", ["default", "given"])
def test_every_setting_is_read_as_before(now, kind):
    assert THEN["settings"][kind].items() <= now["settings"][kind].items()


def test_every_case_keeps_its_name_and_its_axes():
    axes = {entry["name"]: entry["param_names"] for entry in catalog.as_asv_discovers(paths.SUITE)}
    cases, then = {(case.benchmark, case.params) for case in catalog.load(paths.SUITE)}, set()
    for key, (names, values, bits) in recorded("cases").items():
        owner, _, methods = key.rpartition(".")
        points = [p for i, p in enumerate(itertools.product(*values)) if int(bits, 16) >> i & 1]
        for method in methods.split("|"):
            assert axes.get(f"{owner}.{method}") == names, f"{owner}.{method}"
            then |= {(f"{owner}.{method}", point) for point in points}
    assert len(then) > 1000 and then - cases == set()
