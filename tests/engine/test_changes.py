"""Which edits can reach a case, by a real trace of a small package."""

import shutil
from dataclasses import replace

import pytest
from fake_packages import write

from torchrl_bench.base import settings
from torchrl_bench.measure import engine
from torchrl_bench.measure.sides.lanes import ImportFailure
from torchrl_bench.measure.workbench import Workbench
from torchrl_bench.project import Project
from torchrl_bench.repo import edits, releases
from torchrl_bench.suite import catalog

FILES = {
    "__init__.py": """
from .loss import Loss, Other, in_child, in_spawned, in_thread
from .indirect import Child
from .patch import APPLIED
from . import holding, order, renamed
""",
    "README.md": "Words to read.",
    "renamed.py": """
import sys
from . import shared, twin
sys.modules["torchrl.former"] = shared
COMPUTED = 1
class Net:
    def eval(self): return 1
def by_alias():
    from .former import fast
    return fast()
def optional():
    try:
        from .absent import fast
    except ImportError:
        return 1
def method(): return Net().eval()
def builtin(): return eval("computed".upper())
""",
    "holding.py": """
import contextlib
from . import shared
from .shared import SEEN
DEPTH = 1
A_NAMESAKE = 3
class Mode(contextlib.ContextDecorator):
    def __init__(self, depth): self.depth = depth
    def __enter__(self): return sum(range(self.depth))
    def __exit__(self, *_): pass
class Quick:
    def step(self): return 1
class Slow:
    def step(self): return 2
class Borrower:
    step = Quick.step
def wait(): return A_NAMESAKE
@Mode(DEPTH)
def use(): return Borrower().step(), SEEN is shared.SEEN, wait()
""",
    "twin.py": "def fast(): return 'other code'\nA_NAMESAKE = 2\n",
    "order.py": """
from .twin import fast
from .shared import fast
from queue import Queue
if __name__:
    def defined(): return 1
else:
    def defined(): return 2
from .shared import fast as chosen
from .shared import slow as chosen
TABLE = {"size": 1}
TABLE["size"] = 2
COPIED = TABLE["size"]
BY_NAME = 5
A_NAMESAKE = 1
class Record:
    def __init_subclass__(cls): cls.fields = [*cls.fields, *cls.__annotations__]
    def __init__(self): self.values = dict.fromkeys(self.fields)
    fields = []
class Step(Record):
    reward: float
def use(): return fast(), Queue, defined(), chosen(), COPIED, Step(), globals()["by_name".upper()]
""",
    "shared.py": "SEEN = {}\nWIDTH = 2\nUNSEEN = 3\ndef fast(): return 1\ndef slow(): return 2\n",
    "unloaded.py": "import math\nfrom .patch import APPLIED\nmath.tau = 1.5\n",
    "patch.py": "import math\nAPPLIED = math.nan = 1\n",
    "heavy/__init__.py": "import math\nmath.inf = 1\n",
    "flags.py": "NEW = True\nTHREADS = 1\n",
    "late.py": "import math\nfrom .flags import THREADS\nmath.e = THREADS\n",
    "middle.py": "from .shared import fast as lazily, fast as dotted, fast as untaken\n",
    "indirect.py": """
from . import middle
from .flags import NEW
from .shared import UNSEEN
if NEW:
    from .shared import fast as switched
else:
    from .shared import slow as switched
if not __debug__:
    from . import heavy

class Meta(type):
    def __init__(cls, *_): cls.table = cls.make_table()
class Parent(metaclass=Meta):
    @classmethod
    def make_table(cls): return 1
    def on_step(self): return 1
    def on_end(self): return 1
class Twin(Parent):
    field: int
class Counter:
    def reset(self): return 0
class Child(Parent):
    def on_end(self): return 2
    def run(self, rare=False):
        from .middle import lazily
        from . import late
        for event in "step", "end":
            getattr(self, f"on_{event}")()
        rare and self.reset()
        if rare:
            self.alias()
        size = (
            1 if not rare
            else 100
        )
        return lazily(), middle.dotted(), switched(), Counter().reset()
    def reset(self): return "namesake"
    def _aliased(self): return "aliased"
    alias = _aliased
""",
    "loss.py": '''
import dataclasses, functools, math
from typing import TYPE_CHECKING
from .shared import WIDTH as W, fast as pick
if TYPE_CHECKING:
    from collections import deque
try:
    import json
    HAS_JSON = True
except ImportError:
    HAS_JSON = False
LIMIT = 3
DOUBLE = 2 * LIMIT
SPARE = 1
FOR_THE_SUITE = 7
def make(): return 4
SIZE = make()
def in_thread(): return "thread"
def in_child(): return "child"
def in_spawned(): return "spawned"
def deep(): return "deep"

@dataclasses.dataclass
class Keys:
    first: int = 0
    second: int = 1
    third: object = object()

class Base:
    scale = 1
    def helper(self, x): return x

class Rare:
    def __init__(self): self.built = "rare"

class Loss(Base):
    """Words."""
    weight = 1
    calls: int = 1
    def forward(self, size: int = DOUBLE):
        def inner(): return 11
        total: int = 0
        if self.calls % 300 == 0:
            self.flush(SIZE)
        if size < 0:
            raise ValueError(self.unused())
        Keys(), pick(), W, HAS_JSON
        return self.weight * self.helper(inner())
    def flush(self, size): return deep(), Rare()
    def unused(self): return SPARE

class Other(Base):
    weight = 5
    def forward(self): return math.pi
''',
}
CASES = """
import os, subprocess, sys, threading
import torchrl

def time_case():
    torchrl.Loss().forward(), torchrl.loss.FOR_THE_SUITE
    # Starting a thread waits only sometimes, and two traces must see the same functions.
    threading.Event().wait(0.0001)
    (thread := threading.Thread(target=torchrl.in_thread)).start(), thread.join()
    if not (pid := os.fork()):
        torchrl.in_child(), os._exit(0)
    os.waitpid(pid, 0)

def time_indirect(): getattr(torchrl, "child".title())().run()
loss = []
def time_long():
    loss[:] = loss or [torchrl.Loss()]
    loss[0].calls += 1
    loss[0].forward()
def time_reading(): open(os.path.join(torchrl.__path__[0], "README.md")).close()
def time_table(): torchrl.order.TABLE["size"]
def time_namesakes(): torchrl.order.A_NAMESAKE - torchrl.twin.A_NAMESAKE
def time_subclasses(): [kind.weight for kind in torchrl.loss.Base.__subclasses__()]
def time_holding(): torchrl.holding.use()
def time_describing(): getattr(torchrl.Loss, "__doc__"), torchrl.loss.Keys
def time_by_alias(): torchrl.renamed.by_alias()
def time_optional(): torchrl.renamed.optional()
def time_method(): torchrl.renamed.method()
def time_builtin(): torchrl.renamed.builtin()
def time_environment(): dict(os.environ)
def time_failing(): torchrl.Other().missing()
def time_ordered(): torchrl.order.use()
def time_prepared(): torchrl.shared.fast()
time_prepared.setup = lambda: loss or loss.append(torchrl.Loss().forward())
def time_spawning():
    subprocess.run([sys.executable, "-c", "import torchrl; torchrl.in_spawned()"], check=True)
def time_isolated(): subprocess.run([sys.executable, "-I", "-c", ""], check=True)
"""
BASE = {f"torchrl/{name}": text for name, text in FILES.items()}


@pytest.fixture(scope="module")
def compare(toy, new_project, tmp_path_factory):
    """Gives the tracer of BASE and a head, and a case."""
    suite = new_project(tmp_path_factory.mktemp("traced"), {"cases.py": CASES}).root / "benchmarks"
    with pytest.MonkeyPatch.context() as monkeypatch:
        toy.enter(monkeypatch)
        repo = releases.repository()
        builder = Project.open(settings.current()).environment.builder(repo)
        release = builder.build(repo.commit("v0.15.0"))

        def build(files):
            path = tmp_path_factory.mktemp(f"{suite.parents[2].name}-{id(suite)}-")
            shutil.copytree(release.path, path, dirs_exist_ok=True)
            shutil.rmtree(path / "torchrl")
            write(path, files)
            return replace(release, path=path)

        base, cases = build(BASE), {case.method: case for case in catalog.load(suite)}
        with engine.start(Workbench(builder, suite, jobs=1), ()) as measuring:

            def compare(head, case="case"):
                measuring.use(base, build(head))
                return measuring.tracer, cases[f"time_{case}"]

            yield compare


@pytest.fixture
def reaches(compare):
    def reaches(head, case="case"):
        tracer, case = compare(head, case)
        return tracer.reached([case]).get(case)

    return reaches


def edited(old, new):
    head = {name: text.replace(old, new) for name, text in BASE.items()}
    assert head != BASE
    return head


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Words.", "Other words."),
        ("size: int", "size: float"),
        ("total: int = 0", "total = 0"),
        ("calls: int", "calls: float"),
        ("first: int", "first: float"),
        ("import deque", "import deque, Counter"),
        ("LIMIT = 3", "# Why\n\nLIMIT = (3)"),
        ("def deep(): return", "def deep() -> str:\n    'Words.'\n    return"),
        ("\n", "\r\n"),
    ],
)
def test_prose_is_no_change(compare, old, new):
    tracer, case = compare(edited(old, new))
    assert not tracer.change.accounts.lines and not tracer.reached([case])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SPARE = 1", "SPARE = 1\nNEVER_READ = 2"),
        ("SPARE = 1", "SPARE = 2"),
        ("UNSEEN = 3", "UNSEEN = 4"),
        ("return SPARE", "return 0"),
        ("weight = 5", "weight = 6"),
        ("return math.pi", "return 3"),
        ("import dataclasses", "import os, dataclasses"),
        ("class Other", "class New(Base):\n    def forward(self): return 1\nclass Other"),
        ("    def unused", "    def unknown(self): return 1\n    def unused"),
        ("    weight = 5", "    weight = 5\n    def __getattr__(self, x): return x"),
        ("math.tau = 1", "math.tau = 2"),
        ('"spawned"', "1"),
        ("from .shared import UNSEEN\n", ""),
        ("field: int", "field: int\n    inherited: int"),
        ("SPARE = 1", "SPARE = 1\nimport sys\nsys.modules[f'{__name__}.old'] = math"),
    ],
)
def test_an_edit_that_the_case_cannot_see(reaches, old, new):
    assert not reaches(edited(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return 11", "return 2"),
        ("return 4", "return 6"),
        ('"thread"', "1"),
        ('"child"', "1"),
        ("weight = 1", "weight = 2"),
        ("scale = 1", "scale = 2"),
        ("LIMIT = 3", "LIMIT = 4"),
        ("WIDTH = 2", "WIDTH = 3"),
        ("FOR_THE_SUITE = 7", "FOR_THE_SUITE = 8"),
        ("= DOUBLE", "= 9"),
        ("fast as pick", "slow as pick"),
        ("import json", "import missing"),
        ("    first: int = 0\n    second: int = 1", "    second: int = 1\n    first: int = 0"),
        ("    def helper", "    @functools.cache\n    def helper"),
        ("class Loss(Base)", "class Loss(Base, Rare)"),
        ("    def unused", "    def helper(self, x): return x\n    def unused"),
        (
            "    def unused",
            "    def __init__(self): pass\n    def unused",
        ),
        ("    def helper(self, x): return x\n", ""),
        ("SPARE = 1", "SPARE = 1\nmath.sqrt = abs"),
        ("SPARE = 1", "SPARE = 1\n_ = setattr(math, 'sqrt', abs)"),
        ("SPARE = 1", "SPARE = 1\n@lambda f: setattr(math, 'sqrt', f)\ndef new(): pass"),
        ("    weight = 5", "    weight = 5\n    math.sqrt = abs"),
        ("SPARE = 1", "SPARE = 1\nfrom . import unloaded"),
        ("SPARE = 1", "SPARE = 1\nimport os\n_ = os.environ.setdefault('THREADS', '2')"),
        ("Child\nfrom .patch import APPLIED", "Child"),
        ("if not __debug__", "if __debug__"),
        ("SPARE = 1", "SPARE = 1\nimport sys\nsys.modules['torchrl.late'] = math"),
        ("SPARE = 1", "SPARE = 1\nimport sys\nsys.modules['numba'] = math"),
    ],
)
def test_an_edit_that_reaches_the_case(reaches, old, new):
    assert reaches(edited(old, new))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("fast as lazily", "slow as lazily"),
        ("fast as dotted", "slow as dotted"),
        ("NEW = True", "NEW = False"),
        ("THREADS = 1", "THREADS = 2"),
        ("import Child", "import Twin as Child"),
        ("    def on_end(self): return 2\n", ""),
        ("    def run", "    def on_step(self): return 2\n    def run"),
        ("    def run", "    @classmethod\n    def make_table(cls): return 2\n    def run"),
        ("class Parent", "    def __call__(cls): return object.__new__(cls)\nclass Parent"),
    ],
)
def test_an_edit_that_reaches_a_case_indirectly(reaches, old, new):
    assert reaches(edited(old, new), "indirect")


@pytest.mark.parametrize("old", ['"deep"', '"rare"'])
def test_code_that_runs_once_in_hundreds_of_calls(reaches, old):
    assert reaches(edited(old, "1"), "long") and not reaches(edited(old, "1"))


def test_a_trace_goes_on_for_a_changed_line_on_a_rare_branch(reaches, monkeypatch):
    monkeypatch.setattr("torchrl_bench.measure.tracing.tracer._USUAL_SECONDS", 0)
    monkeypatch.setattr("torchrl_bench.measure.tracing.tracer._LEAST_SECONDS", 0)
    assert reaches(edited("self.flush(SIZE)", "self.flush(SIZE + 1)"), "long").timed
    assert reaches(edited("total: int = 0", "total: int = 1"), "long").head.calls == 1


@pytest.mark.parametrize("old", ['"namesake"', '"aliased"'])
def test_code_that_the_case_names_and_never_runs(reaches, old):
    assert not reaches(edited(old, "1"), "indirect")


def swapped(first, second):
    return edited(first + second, second + first)


@pytest.mark.parametrize(
    "head",
    [
        swapped("from .shared import fast as chosen\n", "from .shared import slow as chosen\n"),
        swapped('TABLE["size"] = 2\n', 'COPIED = TABLE["size"]\n'),
        swapped("from .twin import fast\n", "from .shared import fast\n"),
        edited("from queue import", "from asyncio import"),
        edited("if __name__:", "if not __name__:"),
        edited("BY_NAME = 5", "BY_NAME = 6"),
        edited("    reward: float", "    reward: float\n    done: bool"),
    ],
    ids=[
        "two imports",
        "a patch and its use",
        "a namesake",
        "another library",
        "the other def",
        "a computed name",
        "a field of a subclass",
    ],
)
def test_an_edit_that_no_name_in_the_running_code_shows(reaches, head):
    assert reaches(head, "ordered") and not reaches(head, "indirect")


@pytest.mark.parametrize(
    "head",
    [
        edited("class Base:", "class Early(Base): pass\nclass Base:"),
        edited("import dataclasses, ", "import ") | {"torchrl/later.py": "import dataclasses"},
        edited("SPARE = 1", "def broken(:"),
        edited("math.tau = 1.5", "math.tau = UNDEFINED"),
    ],
    ids=["a class above its base", "a moved import", "bad syntax", "a module that no case loads"],
)
def test_a_head_that_does_not_import(compare, head):
    with pytest.raises(ImportFailure) as failure:
        compare(head)[0].check_imports()
    assert list(failure.value.errors) == ["head"]


def test_an_import_that_nothing_takes_reaches_nothing(reaches):
    assert not reaches(edited("fast as untaken", "slow as untaken"), "indirect")


def test_a_new_module_reaches_a_case_only_if_it_patches(reaches):
    head = edited("from .loss", "from .new import New\nfrom .loss")
    assert not reaches(head | {"torchrl/new.py": "import math\nclass New: pass"})
    assert reaches(head | {"torchrl/new.py": "import math\nNew = math.pi = 3"})
    head = edited("from .loss", "from .heavy.new import New\nfrom .loss")
    assert reaches(head | {"torchrl/heavy/new.py": "class New: pass"})


def test_a_function_that_only_moved_reaches_nothing(reaches):
    moved = edited('def in_thread(): return "thread"', "from .moved import in_thread")
    assert not reaches(moved | {"torchrl/moved.py": 'def in_thread(): return "thread"'})


def test_lines_of_the_set_up_are_told_from_those_of_a_call(reaches):
    in_set_up, in_calls = (
        edited("return 11", "return 12"),
        edited("return 1\ndef slow", "return 3\ndef slow"),
    )
    assert reaches(in_set_up, "prepared").lines and not reaches(in_set_up, "prepared").timed
    assert reaches(in_calls, "prepared").timed


def test_a_registered_class_concerns_only_its_users(compare):
    registers = "import copyreg\nif copyreg.pickle({}, repr): pass\nclass Other"
    for registered, doubtful in ("Rare", False), ("Loss", True), ("range", True):
        tracer, case = compare(edited("class Other", registers.format(registered)))
        assert tracer.change.may_reach(tracer.footprints([case], "base")[case]) == doubtful


def test_a_data_file_reaches_everything(reaches):
    assert reaches(BASE | {"torchrl/assets/robot.xml": ""})


def test_prose_reaches_the_cases_that_read_it(reaches):
    head = BASE | {"torchrl/README.md": "Other words."}
    assert not reaches(head)
    assert [line.function[0] for line in reaches(head, "reading").timed] == ["torchrl/README.md"]


def test_an_update_of_a_dict_reaches_only_its_readers(reaches):
    head = edited("BY_NAME = 5", "BY_NAME = 5\nTABLE.update(size=3)")
    assert reaches(head, "table") and not reaches(head)


@pytest.mark.parametrize(
    ("old", "new", "case", "timed"),
    [
        ("weight = 1", "weight = 2", "case", ["Loss.weight"]),
        ("scale = 1", "scale = 2", "case", []),
        ("LIMIT = 3", "LIMIT = 4", "case", ["LIMIT"]),
        ("WIDTH = 2", "WIDTH = 3", "case", ["WIDTH"]),
        ("return 4", "return 6", "spawning", ["make"]),
        ("SPARE = 1", "SPARE = 1\nNEW = 2", "spawning", ["NEW"]),
        ("SPARE = 1", "SPARE = 2", "spawning", []),
        ("weight = 1", "weight = 2", "prepared", []),
    ],
)
def test_a_statement_outside_functions_is_timed_where_its_value_is_used(
    compare, old, new, case, timed
):
    tracer, case = compare(edited(old, new), case)
    assert len(tracer.change.accounts.lines) == 1
    assert [line.function[1] for line in tracer.reached([case])[case].timed] == timed


def test_two_modules_that_swap_their_values_of_one_name(reaches):
    head = edited("A_NAMESAKE = 1", "A_NAMESAKE = 2")
    head["torchrl/twin.py"] = BASE["torchrl/twin.py"].replace("= 2", "= 1")
    assert reaches(head, "namesakes")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("DEPTH = 1", "DEPTH = 2"),
        ("step = Quick.step", "step = Slow.step"),
        ("from .shared import SEEN", "SEEN = {}"),
    ],
    ids=["another library's wrapper", "a borrowed method", "a table that is no longer shared"],
)
def test_a_holder_that_looks_the_same(reaches, old, new):
    assert reaches(edited(old, new), "holding") and not reaches(edited(old, new))


def test_a_function_that_moves_to_other_globals(reaches):
    head = edited("def wait(): return A_NAMESAKE", "from .order import wait")
    head["torchrl/order.py"] += "def wait(): return A_NAMESAKE"
    assert reaches(head, "holding")


def test_an_alias_of_a_module_reaches_the_cases_that_import_it(reaches):
    assert reaches(edited('former"] = shared', 'former"] = twin'), "by_alias")
    added = edited("COMPUTED = 1", 'COMPUTED = 1\nsys.modules["torchrl.absent"] = shared')
    assert reaches(added, "optional") and not reaches(added, "by_alias")


def test_only_the_builtin_eval_may_read_any_global(reaches):
    head = edited("COMPUTED = 1", "COMPUTED = 2")
    assert reaches(head, "builtin") and not reaches(head, "method")


@pytest.mark.parametrize("name", ["environment", "failing"])
def test_the_next_run_traces_nothing_on_base(compare, monkeypatch, name):
    tracer, case = compare(edited("SPARE = 1", "SPARE = 2"), name)
    first = tracer.footprints([case], "base")[case]
    monkeypatch.setenv("TORCHRL_BENCH_REPORT", "elsewhere")
    assert tracer.footprints([case], "base")[case].traced_at == first.traced_at
    if first.failure:
        assert not replace(first, traced_at=first.traced_at - 2 * 24 * 3600).holds_today
    else:
        monkeypatch.setenv("ANOTHER", "1")
        assert not first.holds_today


def test_a_docstring_reaches_only_the_cases_that_read_it(reaches):
    assert reaches(edited('"""Words.', '"""Other words.'), "describing")
    assert not reaches(edited("def deep(): return", "def deep():\n 'Why'\n return"), "describing")


def test_a_class_that_only_its_base_leads_to(reaches):
    assert reaches(edited("weight = 5", "weight = 6"), "subclasses")


def test_a_removed_override_is_a_changed_line(compare):
    tracer, case = compare(edited("    def on_end(self): return 2\n", ""), "indirect")
    (line,) = tracer.change.accounts.lines
    assert line.function[1] == "Child.on_end" and tracer.reached([case])[case].timed == {line}


def test_a_sum_of_thousands_of_terms_is_compared(compare):
    head = BASE | {"torchrl/long.py": f"def total(x): return {' + '.join(['x'] * 2500)}"}
    tracer, case = compare(head)
    assert len(tracer.change.accounts.lines) == 1 and not tracer.reached([case])


def test_a_subprocess_is_followed_and_pays_for_its_imports(reaches):
    assert reaches(edited('"spawned"', "1"), "spawning")
    assert reaches(edited("SPARE = 1", "SPARE = 2"), "spawning")
    assert not reaches(edited("return 11", "return 2"), "spawning")
    assert reaches(edited("return 11", "return 2"), "isolated")


@pytest.mark.parametrize(
    ("old", "new", "listed"),
    [
        ("total: int = 0", "total = 1", []),
        ("self.flush(SIZE)", "self.flush(0)", [("Loss.forward", "self.flush(0)")]),
        ("def unused(self)", "def unused(self, more=1)", [("Loss.unused", "more=1")]),
        ("        total: int = 0\n", "        pass\n", []),
        ("1 if not rare", "2 if not rare", []),
        ("else 100", "else 200", [("Child.run", "else 200")]),
        ("        Keys(), pick()", "            Keys(), pick()", [("Loss.forward", "Keys()")]),
    ],
)
def test_changed_lines_that_did_not_run(compare, old, new, listed):
    tracer, case = compare(
        head := edited(old, new), "indirect" if "100" in old or "rare" in old else "case"
    )
    changed, reach = tracer.change.edits.lines, tracer.reached([case]).get(case)
    found = edits.listed(changed - (reach.lines if reach else set()))
    assert changed and [function.function for function in found] == [name for name, _ in listed]
    for function, (_, text) in zip(found, listed, strict=True):
        assert text in head[function.file].split("\n")[function.lines[0] - 1]


@pytest.mark.parametrize(
    ("old", "new", "measured"),
    [
        ("        total: int = 0\n", "", True),
        ("def helper(self, x): return x", "def helper(self, x): pass", True),
        ("        if size < 0:\n            raise ValueError(self.unused())\n", "", True),
        ("        if self.calls % 300 == 0:\n            self.flush(SIZE)\n", "", False),
        ("if self.calls % 300 == 0:\n            self.flush(SIZE)", "total = 1", False),
    ],
)
def test_a_removed_statement_is_measured_if_base_ran_it(compare, old, new, measured):
    tracer, case = compare(edited(old, new))
    changed = tracer.change.edits.lines
    assert changed and (tracer.reached([case])[case].lines == changed) == measured
