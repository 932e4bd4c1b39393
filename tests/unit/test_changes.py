"""Which edits can reach the code that a case ran."""

import pytest

from torchrl_bench.repo import changes

SOURCE = '''
import math
LIMIT = 3
DOUBLE = 2 * LIMIT
SPARE = 1
def make(): return 4
SIZE = make()

class Loss:
    """Words."""
    weight = 1
    def forward(self, size: int = DOUBLE):
        def inner(): return 1
        if self.calls % 300 == 0: self.flush(SIZE)
        return self.weight * self.helper(inner())
    def flush(self, size): return 5
    def unused(self): return SPARE
'''
RAN = {("torchrl/loss.py", "Loss.forward.<locals>.inner")}
NAMES = {"forward", "inner", "weight", "helper", "flush", "SIZE"}


@pytest.mark.parametrize(
    ("old", "new", "differs", "reaches"),
    [
        ("Words.", "Other words.", False, False),
        ("size: int", "size: float", False, False),
        ("import math", "import math  # Why\n\n", False, False),
        ("SPARE = 1", "SPARE = 1\nNEVER_READ = 2", False, False),
        ("return SPARE", "return 0", True, False),
        ("SPARE = 1", "SPARE = 2", True, False),
        ("class Loss", "class New:\n    def forward(self): return New\nclass Loss", True, False),
        ("return 1", "return 2", True, True),
        ("return 4", "return 6", True, True),
        ("return 5", "return 6", True, True),
        ("weight = 1", "weight = 2", True, True),
        ("LIMIT = 3", "LIMIT = 4", True, True),
        ("    def unused", "    def helper(self, x): return x\n    def unused", True, True),
        ("    def unused", "    def __getattr__(self, x): return x\n    def unused", True, True),
        ("SPARE = 1", "SPARE = 1\nmath.sqrt = abs", True, True),
        ("SPARE = 1", "def broken(:", True, True),
    ],
)
def test_an_edit(tmp_path, old, new, differs, reaches):
    for side, text in ("base", SOURCE), ("head", SOURCE.replace(old, new)):
        (tmp_path / side / "torchrl").mkdir(parents=True)
        (tmp_path / side / "torchrl" / "loss.py").write_text(text)
    found = changes.between(tmp_path / "base", tmp_path / "head")
    assert (bool(found), found.reach(RAN, NAMES, {"flush"})) == (differs, reaches)


def test_a_file_that_is_not_python_reaches_everything(tmp_path):
    for side in "base", "head":
        (tmp_path / side / "torchrl").mkdir(parents=True)
        (tmp_path / side / "torchrl" / "tree.cpp").write_text(side)
    assert changes.between(tmp_path / "base", tmp_path / "head").everything
