"""Tiny stand-ins for torch, tensordict and TorchRL, for tests of installing."""

import os
import subprocess
import sys
import textwrap
import venv
import zipfile

from torchrl_bench.repo.git import IDENTITY, Repository


def torch_files(version="2.13.0", cuda=None, source=""):
    return {
        "torch/__init__.py": textwrap.dedent(source),
        "torch/version.py": f"__version__ = {version!r}\ncuda = {cuda!r}\ngit_version = 'abc'\n",
    }


def _files(name, version, files, requires):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    return {
        **(files or {f"{name}/__init__.py": f"__version__ = {version!r}\n"}),
        f"{info}/METADATA": "\n".join([*lines, *(f"Requires-Dist: {r}" for r in requires), ""]),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/INSTALLER": "pip\n",
        f"{info}/RECORD": "",
    }


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Index:
    """A package index in a folder."""

    def __init__(self, folder):
        self.folder, self.url = folder, folder.as_uri()
        folder.mkdir(parents=True)

    def add(self, name, version, files=None, requires=(), tag="py3-none-any"):
        page = self.folder / name.replace("_", "-")
        page.mkdir(exist_ok=True)
        with zipfile.ZipFile(page / f"{name}-{version}-{tag}.whl", "w") as wheel:
            for path, text in _files(name, version, files, requires).items():
                if not path.endswith("INSTALLER"):
                    wheel.writestr(path, text)
        links = (f'<a href="{file.name}">{file.name}</a>' for file in page.glob("*.whl"))
        (page / "index.html").write_text("<!DOCTYPE html>" + "".join(links))

    def be_the_only_one(self, monkeypatch):
        for name in "PIP_FIND_LINKS", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_CONSTRAINT":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
        monkeypatch.setenv("PIP_INDEX_URL", self.url)


class Venv:
    """A virtual environment that starts empty, without even pip."""

    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin" / "python"
        self.site = folder / "lib" / "python{}.{}".format(*sys.version_info) / "site-packages"

    def install(self, name, version, files=None):
        for earlier in self.site.glob(f"{name}-*.dist-info/*"):
            earlier.unlink()
        write(self.site, _files(name, version, files, ()))

    def state(self):
        """Changes with any write."""
        return {
            (os.path.join(parent, name), os.lstat(os.path.join(parent, name)).st_mtime_ns)  # noqa: PTH118
            for parent, folders, files in os.walk(self.folder)
            for name in (*folders, *files)
        }


class Clone(Repository):
    @classmethod
    def create(cls, folder):
        write(folder, {"torchrl/__init__.py": "", "version.txt": "0.15.0\n"})
        subprocess.run(["git", "init", "--quiet", "--initial-branch=main", folder], check=True)
        return cls(folder)

    def save(self, files):
        write(self.path, files)
        self.git("add", "--all")
        self.git("commit", "--no-gpg-sign", "--allow-empty", "-m", "Change", env=IDENTITY)
        return self.commit("HEAD")

    def declare(self, *requirements):
        return self.save({"pyproject.toml": f"[project]\ndependencies = {list(requirements)}\n"})
