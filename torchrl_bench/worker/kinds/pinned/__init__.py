"""Makes each Python that a user's code starts import the build under test."""

import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from . import sitecustomize

_KEPT = (sitecustomize.BUILD, sitecustomize.PYTHON, "PYTHONDONTWRITEBYTECODE")
# -I and -E would ignore our PYTHONPATH, so the script does the rest of what they do.
_LAUNCHER = """#!/bin/sh
set -f
options=
while :; do
    case $1 in
    -[WX]) options="$options $1 $2"; shift ;;
    -[WX]*) options="$options $1" ;;
    -*[!bBOqsuPIEcm]* | - | -[cm] | "" | [!-]*) break ;;
    *)
        case $1 in *[IE]*) unset PYTHONPATH PYTHONHOME ;; esac
        case $1 in *I*) export PYTHONSAFEPATH=1 PYTHONNOUSERSITE=1 ;; esac
        rest=$1
        while :; do
            case $rest in *[IE]*) rest=${{rest%%[IE]*}}${{rest#*[IE]}} ;; *) break ;; esac
        done
        [ "$rest" = - ] || options="$options $rest"
        case $rest in *[cm]) shift; break ;; esac ;;
    esac
    shift
done
export {variables} PYTHONPATH={path}"${{PYTHONPATH:+:$PYTHONPATH}}"
exec {python} $options "$@"
"""


def pin_build() -> None:
    """Keeps the processes that this one starts on the build that it has imported.

    They may be given other environment variables, so `python` and `sys.executable` become a
    launcher that restores ours.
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
    _restore_variables({name: os.environ[name] for name in _KEPT if name in os.environ}, folder)


def _restore_variables(kept: dict[str, str], folder: Path) -> None:
    """Patches Popen to add our variables to an explicit `env`, which may bypass the launcher."""
    start, first = subprocess.Popen.__init__, {"PYTHONPATH": os.environ["PYTHONPATH"]}

    def pinned(process: Any, *arguments: Any, env: Any = None, **options: Any) -> None:
        if env is not None:
            env = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()} | kept
            env.setdefault("PATH", os.defpath)
            for name, ours in (first | {"PATH": str(folder)}).items():
                if not env.get(name, "").startswith(ours):
                    env[name] = os.pathsep.join(filter(None, [ours, env.get(name)]))
            options["env"] = env
        start(process, *arguments, **options)

    subprocess.Popen.__init__ = pinned  # type: ignore[assignment,method-assign]
