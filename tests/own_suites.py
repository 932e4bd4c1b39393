"""Takes single pairs of a user's cases."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace

from torchrl_bench.base import settings
from torchrl_bench.measure import engine
from torchrl_bench.measure.pairs import pair
from torchrl_bench.measure.sides.process_pair import Side
from torchrl_bench.process import launcher
from torchrl_bench.project import Project
from torchrl_bench.suite import catalog

WORK = """
import time
def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until: pass
def step(): spin({}); return {}
"""


def opened(clone, **chosen):
    return Project.open(replace(settings.current(), repo=str(clone.path), **chosen))


@contextmanager
def measuring(clone, **chosen):
    """Gives the cases by name, and a function that takes one pair of a case."""
    bench = opened(clone, **chosen).workbench()
    cases = {case.name: case for case in catalog.load(bench.suite)}
    subjects = bench.subjects(clone.commit("HEAD~"), clone.commit("HEAD"))
    with ExitStack() as stack:
        started = [stack.enter_context(launcher.launch(s, bench.suite)) for s in subjects]
        sides = dict(zip(Side, started, strict=True))

        def take(name):
            return pair.measure(
                replace(cases[name], multiprocess=True), sides, Side.BASE, 0.004, None
            )

        yield cases, take


def one_round(clone, traits=(), **chosen):
    """Each case's pairs, taken as the engine places them."""
    bench = opened(clone, **chosen).workbench()
    cases = [replace(case, **dict(traits)) for case in catalog.load(bench.suite)]
    with engine.start(bench, cases) as running:
        running.use(*bench.subjects(clone.commit("HEAD~"), clone.commit("HEAD")))
        sampler = running.sampler(cases)
        sampler.round(cases, "", lambda _: 0.01)
    return sampler.pairs
