"""Makes each Python that a user's code starts import the build under test."""

import os
import shlex
import sys
import tempfile
from pathlib import Path

from ... import trace_hook
from . import sitecustomize

_KEPT = (sitecustomize.BUILD, sitecustomize.PYTHON, trace_hook.VARIABLE, "PYTHONDONTWRITEBYTECODE")
# -I and -E would ignore our PYTHONPATH, so the script does the rest of what they do.
_LAUNCHER = """#!/bin/sh
options=
while :; do
    case $1 in
    -I) unset PYTHONPATH PYTHONHOME; export PYTHONSAFEPATH=1 PYTHONNOUSERSITE=1 ;;
    -E) unset PYTHONPATH PYTHONHOME ;;
    -[bBOqsuP] | -OO) options="$options $1" ;;
    *) break ;;
    esac
    shift
done
export {variables} PYTHONPATH={path}"${{PYTHONPATH:+:$PYTHONPATH}}"
exec {python} $options "$@"
"""


def pin_build() -> None:
    """This process has imported the build. Those that it starts must take no other TorchRL.

    They may get another environment, so `python` and `sys.executable` become a launcher that
    restores ours.
    """
    python, folder = Path(sys.executable), Path(tempfile.mkdtemp())
    launcher = folder / python.name
    os.environ[sitecustomize.BUILD] = str(Path(sys.modules["torchrl"].__path__[0]).parent)
    os.environ[sitecustomize.PYTHON] = str(launcher)
    for name, first in ("PYTHONPATH", Path(__file__).parent), ("PATH", folder):
        os.environ[name] = os.pathsep.join([str(first), os.environ[name]])
    variables = shlex.join(f"{name}={os.environ[name]}" for name in _KEPT if name in os.environ)
    path = shlex.quote(os.environ["PYTHONPATH"])
    text = _LAUNCHER.format(variables=variables, path=path, python=shlex.quote(str(python)))
    launcher.write_bytes(os.fsencode(text))
    launcher.chmod(0o755)
    # Code looks for programs such as torchrun beside the interpreter.
    for program in python.parent.iterdir():
        if program != python:
            same = program.name.startswith("python") and program.resolve() == python.resolve()
            (folder / program.name).symlink_to(launcher if same else program)
    sys.executable = str(launcher)
