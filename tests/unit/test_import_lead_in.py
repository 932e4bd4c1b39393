"""When both sides may share one import of tensordict."""

import pytest

from torchrl_bench.measure.sides.import_timing import lead_in

USUAL = b"import torch\nfrom tensordict import a\nfrom . import b\n"


def test_only_what_precedes_tensordict_counts():
    assert lead_in(USUAL) == lead_in(b"# Hello\nimport torch\nimport tensordict.nn\nc = 1\n")
    assert lead_in(USUAL) not in (None, lead_in(b"import gc; gc.disable()\n" + USUAL))


@pytest.mark.parametrize(
    "source",
    [
        b"import torch",
        b"def later():\n    import tensordict",
        b"if TYPE_CHECKING:\n    import tensordict",
        b"from . import early\nimport tensordict",
        b"try:\n    import torchrl.early\nfinally:\n    pass\nimport tensordict",
        b"import tensordict\n(",
    ],
)
def test_nothing_is_shared_unless_tensordict_surely_comes_first(source):
    assert lead_in(source) is None
