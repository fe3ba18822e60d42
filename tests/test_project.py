"""The direction of imports, and the compile cache."""

import ast
import graphlib
import os
import shutil
import subprocess
import sys

import gpusplit
from tests.support import ENVIRONMENT, ROOT

LAYERS = [
    "errors", "arrays", "simulate", "limits", "compiler", "jit", "loops", "info", "bitsets",
    "forest", "metrics", "io", "splits", "treeset", "reading",
    "backends", "engine", "api", "analysis", "summaries", "plots", "report", "cli", "__main__",
]  # fmt: skip


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def imports():
    """The modules of ours that each one imports, in a function or not."""
    paths = {module_name(path): path for path in (ROOT / "gpusplit").rglob("*.py")}
    found = {name: set() for name in paths if name != "gpusplit"}
    for name, targets in found.items():
        for node in ast.walk(ast.parse(paths[name].read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module in paths:
                for alias in node.names:
                    home = gpusplit._HOMES.get(alias.name) if node.module == "gpusplit" else None
                    whole = f"{node.module}.{home or alias.name}"
                    targets.add(whole if whole in paths else node.module)
    return {name: targets - {"gpusplit"} for name, targets in found.items()}


def test_imports_run_one_way():
    for name, targets in imports().items():
        layer = LAYERS.index(name.split(".")[1])
        above = [target for target in targets if LAYERS.index(target.split(".")[1]) > layer]
        assert not above, f"{name} imports {above}"


def test_imports_have_no_cycles():
    graph = imports()
    assert "gpusplit.io.sample" in graph["gpusplit.treeset"]
    graphlib.TopologicalSorter(graph).prepare()


def test_the_cache_serves_a_read_only_install_and_is_never_stale(tmp_path):
    package = tmp_path / "gpusplit"
    shutil.copytree(ROOT / "gpusplit", package, ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # Not even root can write into a file.
    script = (
        "import logging, gpusplit as gs; logging.basicConfig(level='INFO');"
        "print(gs.split_counts(gs.Splits.from_text('ABC|DE'))[0, 0, 0, 0])"
    )

    def run(cache):
        places = {"PYTHONPATH": str(tmp_path), "XDG_CACHE_HOME": str(cache), "HOME": str(cache)}
        environment = {k: v for k, v in ENVIRONMENT.items() if k != "NUMBA_CACHE_DIR"} | places
        result = subprocess.run(
            [sys.executable, "-c", script],
            env=environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        return result.stdout.strip(), "compiling" in result.stderr

    assert run(tmp_path / "cache") == ("3", True)
    assert run(tmp_path / "cache") == ("3", False)
    scores = package / "metrics/scores.py"
    scores.write_text(scores.read_text().replace("    return p\n", "    return p + 1\n"))
    assert run(tmp_path / "cache") == ("4", True)
    assert run(os.devnull) == ("4", True)


def test_other_peoples_numba_code_is_left_alone():
    script = """
import logging, numba
from numba.core import event
listeners = lambda: {kind: list(found) for kind, found in event._registered.items() if found}
before = listeners()
import gpusplit.treeset
assert listeners() == before
logging.basicConfig(level="INFO")
made = {}
exec("def twice(x): return 2 * x", made)
made["twice"].__module__ = None
print(numba.njit(made["twice"])(21))
"""
    result = subprocess.run(
        [sys.executable, "-c", script], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert (result.stdout, result.stderr) == ("42\n", "")
