"""A new module may need a package that is not installed, as TorchRL's wrappers of simulators do."""

import pytest
from conftest import gate

pytestmark = pytest.mark.toy_suite
NEEDS_A_PACKAGE = "import no_such_package\n\ndef wrap(): return no_such_package.Env()\n"


def test_a_new_module_that_needs_an_optional_package_passes(project, checkout):
    for file in "envs/wrapper.py", "envs/_hidden.py", "simulator.py", "extras/__init__.py":
        checkout.write(f"torchrl/{file}", NEEDS_A_PACKAGE)
    checkout.write(
        "test/test_wrapper.py", "from torchrl.envs.wrapper import wrap\ndef test_it(): wrap()\n"
    )
    checkout.save("Wrap a simulator")
    output, _ = gate(project, checkout, "HEAD^", "HEAD", expect=0)
    assert "wrapper.py" in output
