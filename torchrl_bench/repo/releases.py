"""The default history: one commit per release, made from its wheel, equal on every machine."""

import hashlib
import json
import logging
import sys
import zipfile
from email.parser import BytesParser
from pathlib import Path

from ..base import pins, shell, store
from ..base.errors import BenchError
from .git import Repository

log = logging.getLogger(__name__)


def repository() -> Repository:
    name = store.key([release.sha256 for release in pins.RELEASES])
    return Repository(store.folder("releases", name, _create))


def _create(path: Path) -> None:
    log.info("Making the release history from %d wheels", len(pins.RELEASES))
    repo = Repository(path)
    repo.git("init", "--quiet", "--template=", "--initial-branch=main", "--object-format=sha1")
    repo.git("fast-import", "--quiet", stdin=b"".join(map(_import_stream, pins.RELEASES)))
    repo.git("reset", "--quiet", "--hard")


def wheel(release: pins.Release) -> Path:
    def download(into: Path) -> None:
        _, _, python, abi, platform = release.wheel.removesuffix(".whl").split("-")
        shell.run(
            *shell.python_module(sys.executable, "pip"),
            *("download", "--no-deps", "--only-binary=:all:"),
            *(f"--python-version={python[2:]}", f"--abi={abi}", f"--platform={platform}"),
            *(f"--dest={into}", f"torchrl=={release.version}"),
            failure=f"pip could not download {release.wheel}. Check its index configuration. "
            "Without an index, name a TorchRL clone with --repo, or give --offline a folder that "
            "`torchrl-bench prepare` filled.",
        )
        file = into / release.wheel
        if not file.exists() or hashlib.sha256(file.read_bytes()).hexdigest() != release.sha256:
            raise BenchError(
                f"The index did not serve {release.wheel} with sha256 {release.sha256}. "
                "Check pip's index configuration, and that line of pins.toml."
            )

    return store.folder("wheels", release.sha256[:16], download) / release.wheel


def _files(release: pins.Release) -> dict[str, bytes]:
    with zipfile.ZipFile(wheel(release)) as archive:
        files = {
            name: archive.read(name)
            for name in archive.namelist()
            if name.startswith("torchrl/") and not name.endswith(("/", ".so", ".pyc"))
        }
        metadata = archive.read(f"torchrl-{release.version}.dist-info/METADATA")
    declared = BytesParser().parsebytes(metadata).get_all("Requires-Dist", [])
    dependencies = json.dumps([line for line in declared if "extra ==" not in line], indent=4)
    files["pyproject.toml"] = (
        f'[project]\nname = "torchrl"\nversion = "{release.version}"\n'
        f"dependencies = {dependencies}\n"
    ).encode()
    return files


def _import_stream(release: pins.Release) -> bytes:
    """The release as input to `git fast-import`. Results name its hash, so no byte may change."""

    def data(content: bytes) -> bytes:
        return b"data %d\n%b\n" % (len(content), content)

    signature = f"torchrl-bench <> {int(release.uploaded.timestamp())} +0000"
    parts = [
        f"commit refs/heads/main\nmark :1\ncommitter {signature}\n".encode(),
        data(f"TorchRL {release.version}\n\nFrom {release.wheel}\n".encode()),
        b"deleteall\n",
    ]
    for name, content in sorted(_files(release).items()):
        parts += [f"M 100644 inline {name}\n".encode(), data(content)]
    parts.append(f"tag v{release.version}\nfrom :1\ntagger {signature}\n".encode())
    parts.append(data(f"TorchRL {release.version}\n".encode()))
    return b"".join(parts)
