"""Puts edits of hidden settings to the gate's selection. Running every case is the oracle."""

import ast
import importlib.util
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import chains
from chains import Chain, Written

from torchrl_bench.base import paths
from torchrl_bench.environments.builds import Subject
from torchrl_bench.measure import engine
from torchrl_bench.measure.sides.process_pair import Side, Sides
from torchrl_bench.measure.verdicts import long_run
from torchrl_bench.measure.workbench import Workbench
from torchrl_bench.repo import outline
from torchrl_bench.suite import catalog
from torchrl_bench.suite.catalog import Case
from torchrl_bench.worker.running import paired_case

HOSTS = {
    "step_mdp": "envs.StepMDP.time_step_mdp"
    "('flat', 'drop_action', 'keep_done', 'drop_reward', 'keep_other')",
    "DQNLoss.forward": "losses.DQN.time_eager('forward', 'cpu')",
    "SoftUpdate._step": "losses.TargetUpdate.time_step('soft', 'cpu')",
    "generalized_advantage_estimate": "estimators.Returns.time_estimate('gae', 'looped', 'cpu')",
    "SamplerWithoutReplacement.sample": "replay.Sample.time_sample"
    "('memmap', 'without_replacement', 'cpu')",
    "Bounded.is_in": "specs.Operation.time_spec('bounded', 'is_in', 'cpu')",
    "OneHot.rand": "specs.Operation.time_spec('one_hot', 'rand', 'cpu')",
}
"""Functions of real TorchRL that read a chain each, and a case that runs each."""
_TRACED_CALLS = 8
_LISTEN = f"""
import sys
sys.heard = []
sys.addaudithook(lambda event, told: event == {chains.EVENT!r} and sys.heard.append(told[0]))
"""


@dataclass(frozen=True)
class Outcome:
    affected: set[str]
    """The names of the cases that read other values on head."""
    reached: set[str]
    cases: int

    @property
    def missed(self) -> set[str]:
        return self.affected - self.reached

    @property
    def needless(self) -> set[str]:
        return self.reached - self.affected


def copy_with(build: Subject, files: Mapping[str, bytes], parent: Path) -> Subject:
    """Quicker than a commit and a build."""
    path = Path(tempfile.mkdtemp(dir=parent))
    shutil.copytree(build.path, path, symlinks=True, dirs_exist_ok=True)
    for name, text in files.items():
        (path / name).parent.mkdir(exist_ok=True)
        (path / name).unlink(missing_ok=True)
        (path / name).write_bytes(text)
        Path(importlib.util.cache_from_source(str(path / name))).unlink(missing_ok=True)
    return replace(build, path=path)


@dataclass
class Planted:
    """A release with chains in it, and the cases that may read them."""

    bench: Workbench
    release: Subject
    cases: list[Case]
    written: dict[Chain, Written]
    replaced: dict[str, str]
    """The release's files that call or import the chains."""

    def files(self, edited: Sequence[Chain]) -> dict[str, bytes]:
        texts = {"torchrl/hidden/__init__.py": ""} | self.replaced
        for chain, written in self.written.items():
            for name, text in written.side(chain in edited).items():
                if name not in texts:
                    file = self.release.path / name
                    texts[name] = file.read_text() if file.exists() else ""
                texts[name] += text
        return {name: text.encode() for name, text in texts.items()}


def on_toy(bench: Workbench, release: Subject, drawn: Sequence[Chain], parent: Path) -> Planted:
    """Each chain gets a case that reads it, and most a bystander that reads the same module."""
    written = {chain: chains.write(chain) for chain in drawn}
    suite, source = Path(tempfile.mkdtemp(dir=parent)) / "benchmarks", "import torchrl\n"
    (suite / "support").mkdir(parents=True)
    for name in "__init__.py", "support/__init__.py", "support/skips.py":
        shutil.copy(paths.SUITE / name, suite / name)
    first = (release.path / "torchrl/__init__.py").read_text() + f"import {chains.SHARED}\n"
    for chain, found in written.items():
        first += f"import {found.reader}\n" * (not chain.lazy)
        readers = {"work": found.reader}
        # A case that imports the edited module runs the edit, and so is no bystander.
        if chain.in_shared or not chain.imports_late:
            readers["other"] = found.bystander
        for function, module in readers.items():
            name = f"{function}_{chain.number}"
            source += f"def time_{name}():\n    import {module}\n    {module}.{name}()\n"
    (suite / "cases.py").write_text(source)
    cases = list(catalog.load(suite))
    bench = replace(bench, suite=suite)
    return Planted(bench, release, cases, written, {"torchrl/__init__.py": first})


def on_torchrl(bench: Workbench, release: Subject, drawn: Sequence[Chain]) -> Planted:
    """Each chain is read by another of `HOSTS`, so that none makes another's case reached."""
    sources = outline.sources(release.path)
    texts = {name: text.decode() for name, text in sources.items() if name.endswith(".py")}
    written, replaced = {}, {}
    for chain in drawn:
        function = list(HOSTS)[chain.number % len(HOSTS)]
        file, first = _first_statement(texts, function)
        written[chain] = chains.write(chain, None if chain.lazy else outline.module_name(file))
        work = f"work_{chain.number}"
        call = f"from {written[chain].reader} import {work}; " * chain.lazy + f"{work}()"
        lines = texts[file].split("\n")
        lines.insert(first.lineno - 1, " " * first.col_offset + call)
        replaced[file] = texts[file] = "\n".join(lines)
    by_name = {case.name: case for case in catalog.load(bench.suite)}
    return Planted(bench, release, [by_name[name] for name in HOSTS.values()], written, replaced)


def _first_statement(texts: Mapping[str, str], function: str) -> tuple[str, ast.stmt]:
    opening = re.compile(rf"^(class|def) {function.partition('.')[0]}\b", re.MULTILINE)
    file = next(name for name in sorted(texts) if opening.search(texts[name]))
    node: ast.Module | ast.ClassDef | ast.FunctionDef = ast.parse(texts[file])
    for name in function.split("."):
        members = (n for n in node.body if isinstance(n, ast.ClassDef | ast.FunctionDef))
        node = [member for member in members if member.name == name][-1]
    return file, node.body[ast.get_docstring(node) is not None]


@dataclass
class Trials:
    planted: Planted
    measuring: engine.Engine
    base: Subject
    _on_base: dict[str, list[str]] | None = None

    def edit(self, edited: Sequence[Chain]) -> Outcome:
        """Changes the settings of these chains, in one head."""
        before, cases = self.planted.files(()), self.planted.cases
        files = {n: text for n, text in self.planted.files(edited).items() if text != before[n]}
        head = copy_with(self.base, files, self.base.path.parent)
        self.measuring.use(self.base, head)
        on_base = self._on_base = self._on_base or self._observe(Side.BASE)
        affected = {n for n, seen in self._observe(Side.HEAD).items() if seen != on_base[n]}
        assert len(affected) >= len(edited), f"An edit has no effect: {list(map(str, edited))}"
        reached = {case.name for case in self.measuring.tracer.reached(cases)}
        shutil.rmtree(head.path)
        return Outcome(affected, reached, len(cases))

    def _observe(self, side: Side) -> dict[str, list[str]]:
        """What each case reads in its set-up and first call, in a process that is not traced."""
        seen = {}

        def run(case: Case, sides: Sides, _: Side) -> None:
            with sides[side].worker(cuda=False) as worker:
                worker.call(exec, _LISTEN, {})
                assert worker.call(paired_case.run_once, str(self.planted.bench.suite), case.asv_id)
                seen[case.name] = worker.call(eval, "__import__('sys').heard")

        self.measuring.tracer.once_each(f"Running {{}} cases on {side}", self.planted.cases, run)
        return seen


@contextmanager
def start(planted: Planted, parent: Path) -> Iterator[Trials]:
    base = copy_with(planted.release, planted.files(()), parent)
    with (
        # A chain is read in every call, and a shorter trace can only see less.
        mock.patch.object(long_run, "CALLS", _TRACED_CALLS),
        engine.start(replace(planted.bench, jobs=1), ()) as measuring,
    ):
        yield Trials(planted, measuring, base)
    shutil.rmtree(base.path)
