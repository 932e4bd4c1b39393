"""What is read from a commit's setup.py."""

import pytest
from fake_packages import Clone, write

from torchrl_bench.base.errors import BuildError
from torchrl_bench.environments import declared
from torchrl_bench.environments.declared import Flags

SETUP = """
import os, sys
raise_if_run = 1 / 0

def torch_requirement(nightly, local):
    if nightly:
        return "torch>=2.7.0.dev"
    elif local:
        return "torch"
    return "torch>=2.6.0"

def extensions():
    build_cuda = _should_build_cuda()
    if sys.platform == "win32":
        options = {"cxx": ["/O2"]}
    else:
        options = {"cxx": ["-O3", "-std=c++17", "-fdiagnostics-color=always"]}
        if build_cuda:
            options["cxx"].append("-DWITH_CUDA")
            options["nvcc"] = ["-O3", "-DWITH_CUDA"]
        if os.getenv("DEBUG", "0") == "1":
            options = {"cxx": ["-O0", "-g"]}
    # MORE
    return [Extension("torchrl._torchrl", [], extra_compile_args=options, extra_link_args=[])]

def main(argv):
    nightly = "nightly" in parse(argv).name
    if nightly:
        tensordict = "tensordict-nightly"
    else:
        tensordict = "tensordict>=0.7.0"
    torch = torch_requirement(nightly, os.getenv("VERSION") is None)
    options = {"ext_modules": extensions()}
    with versioned():
        setup(install_requires=[torch, "numpy", tensordict], **options)

if __name__ == "__main__":
    main(sys.argv)
"""


@pytest.fixture
def clone(tmp_path):
    return Clone.create(tmp_path / "rl")


@pytest.mark.parametrize(
    ("old", "new", "tensordict"),
    [
        ("", "", "==0.7.*,>=0.7.0"),
        ("tensordict>=0.7.0", "tensordict-nightly", "==0.7.*"),
        (">=0.7.0", ">=0.8.0", ">=0.8.0"),
        (", tensordict]", "]", "==0.10.0"),
    ],
)
def test_dependencies_are_read_from_setup_py(clone, old, new, tensordict):
    files = {"setup.py": SETUP.replace(old, new), "pyproject.toml": "[build-system]\n"}
    facts = declared.read(clone, clone.save(files | {"version.txt": "0.7.2\n"}))
    assert list(map(str, facts.requirements)) == ["torch", "numpy"]
    assert (facts.version, facts.tensordict) == ("0.7.2", tensordict)


@pytest.mark.parametrize("source", ["setup(", "setup(install_requires=read('requirements.txt'))"])
def test_a_setup_py_that_cannot_be_read_is_named(clone, source):
    with pytest.raises(BuildError, match=r"The setup\.py of"):
        declared.read(clone, clone.save({"setup.py": source}))


@pytest.mark.parametrize(
    ("more", "cuda", "expected", "doubt"),
    [
        ("pass", False, Flags(), ""),
        ("pass", True, Flags(), ""),
        ('options["cxx"] += ["-march=native"]', False, Flags(("-O3", "-march=native")), ""),
        ('options["cxx"].remove("-O3")', False, Flags(()), ""),
        ('options["cxx"].append("-std=c++23")', False, Flags(("-O3", "-std=c++23")), ""),
        ('if build_cuda: options["nvcc"] = ["-O1"]', True, Flags(nvcc=("-O1",)), ""),
        ('if build_cuda: options["nvcc"] = ["-O1"]', False, Flags(), ""),
        ('Extension(define_macros=[("N", "2")])', False, Flags(("-O3", "-DN=2")), ""),
        ('if has_avx(): options["cxx"].append("-mavx")', False, Flags(), "-mavx"),
        ('options["cxx"].extend(probe())', False, Flags(), "a computed flag"),
        ('options["cxx"] += probe()', False, Flags(), "a computed flag"),
        ("Extension(define_macros=probe())", False, Flags(), "a computed flag"),
    ],
)
def test_compiler_flags_are_read_from_setup_py(clone, caplog, more, cuda, expected, doubt):
    commit = clone.save({"setup.py": SETUP.replace("# MORE", more)})
    assert declared.flags(clone, commit, cuda) == expected
    assert doubt in caplog.text if doubt else not caplog.text


def test_a_change_of_setup_py_alone_counts_committed_or_not(clone):
    base = clone.save({"setup.py": SETUP})
    write(clone.path, {"setup.py": SETUP.replace("-O3", "-O1")})
    snapshot = clone.snapshot()
    assert clone.sources(snapshot) != clone.sources(base)
    assert declared.flags(clone, snapshot, False).cxx == ("-O1",)
