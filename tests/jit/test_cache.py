"""The cache of compiled code: what its key covers, and who waits for whom."""

import gc
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import grimp
import pytest

import tegva
from tegva.jit import cache_key
from tegva.labelling import rollouts
from tegva.simulation import warming
from tegva.support.cache import cache_folder
from tegva.world import stepping, submitting
from tests.jit.test_lanes import run_python

PACKAGE = Path(tegva.__file__).parent


def test_the_key_covers_all_that_a_module_imports():
    graph = grimp.build_graph("tegva", cache_dir=None)
    compiling = [name for name, path in cache_key.module_files().items() if "entry_point" in path.read_text("utf-8")]
    for module in set(compiling) & graph.find_downstream_modules("tegva.jit.compiler"):
        assert cache_key.with_imports([module]) == {module} | graph.find_upstream_modules(module), module


def test_a_changed_constant_in_another_module_is_compiled_in_but_a_changed_comment_compiles_nothing(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "tegva", ignore=shutil.ignore_patterns("__pycache__"))
    program = "from tegva.probe import size; print(size(), len(size.stats.cache_misses))"

    def size_and_compilations(constant, comment):
        (package / "dataset" / "sizes.py").write_text(f'"""{comment}"""\nSIZE = {constant}\n')
        (package / "probe.py").write_text(
            f"from tegva.dataset.sizes import SIZE\nfrom tegva.jit import entry_point\n{comment}\n"
            "@entry_point\ndef size():\n    return SIZE\n"
        )
        variables = {"PYTHONPATH": str(tmp_path), "PYTHONSAFEPATH": "1", "PYTHONDONTWRITEBYTECODE": "1"}
        return run_python(program, TEGVA_CACHE=str(tmp_path / "cache"), **variables).stdout.split()

    assert size_and_compilations(256, "# one line") == ["256", "1"]
    assert size_and_compilations(256, "# two\n# lines") == ["256", "0"]
    assert size_and_compilations(128, "# two\n# lines") == ["128", "1"]


def test_the_slots_of_a_decision_are_in_the_key_of_the_code_that_fills_them():
    from tegva.world.batch_inputs import SLOTS

    covered = (cache_key.module_files()[name] for name in cache_key.with_imports(["tegva.world.batch_inputs"]))
    assert any(f"\nSLOTS = {SLOTS}" in path.read_text("utf-8") for path in covered)


@pytest.mark.parametrize("damage", [b"", b'["abc", ["tegva.'])
def test_a_damaged_summary_is_made_again(damage, tmp_path, monkeypatch):
    monkeypatch.setenv("TEGVA_CACHE", str(tmp_path))
    summary = cache_key._summary.__wrapped__("tegva.jit.bits")
    (kept,) = tmp_path.rglob("*.json")
    kept.write_bytes(damage)
    assert cache_key._summary.__wrapped__("tegva.jit.bits") == summary


PAUSING_MODULE = """
import os, sys
from tegva.jit import entry_point
from tegva.jit.numba_internals import intrinsic, types

@intrinsic
def seven(typing):
    if os.environ.get("PAUSES"):
        print("compiling", flush=True)
        sys.stdin.readline()
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 7)

@entry_point
def slow():
    return seven()

@entry_point
def other():
    return 1
"""


def test_only_those_who_need_a_function_wait_for_it_and_a_killed_compiler_is_replaced(tmp_path):
    (tmp_path / "pausing.py").write_text(PAUSING_MODULE)
    program = (
        "import tegva.support.waiting as w; w.SILENT_SECONDS = 0.1; from pausing import slow, other; "
        "other(); print(slow(), len(slow.stats.cache_misses))"
    )
    shutil.copytree(cache_folder() / (sources := f"compiled/{cache_key.MACHINE_KEY}/sources"), tmp_path / sources)

    def start(program, **variables):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        variables = os.environ | {"TEGVA_CACHE": str(tmp_path), "PYTHONPATH": str(PACKAGE.parent)} | variables
        return ending.enter_context(
            subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, env=variables, **pipes)
        )

    with ExitStack() as ending:
        first = start("from pausing import slow; slow()", PAUSES="1")
        assert first.stdout.readline() == "compiling\n"
        others = [start(program), start(program)]
        try:
            for process in others:  # each has got `other` while `slow` was locked
                assert any("Waiting for another process" in line and "pausing.slow" in line for line in process.stdout)
        finally:
            first.kill()
        assert sorted(process.stdout.read().splitlines()[-1] for process in others) == ["7 0", "7 1"]


def test_warming_up_compiles_the_very_forms_that_a_build_calls(tmp_path, monkeypatch):
    monkeypatch.setattr(warming, "compiled_folder", lambda module: tmp_path)
    notices = []
    warming.warm_up(notices.append)
    warming.warm_up(notices.append)
    assert notices == [warming.NOTICE] and gc.isenabled()
    assert (
        len(stepping.run.signatures) == len(rollouts.run_batch.signatures) == len(submitting.submit_all.signatures) == 1
    )


def test_tegva_compiles_under_numba_disable_jit_and_leaves_other_code_uncompiled(tmp_path):
    program = """
import numba, numpy as np
from tegva.jit.elementary import portable_exp
from tegva.world.desk.tape import WINDOW_DRAWS, _draw_telemetry
from tegva.world.rules import RULES
rules, windows = np.zeros(1, RULES), np.zeros(1, WINDOW_DRAWS)
rules["report_delay"] = 15
_draw_telemetry(rules, np.random.default_rng(0), np.zeros(6, np.int64), windows)
print(portable_exp(0.0), windows["report_delay"][0, 0], type(numba.njit(lambda: 0)).__name__)
"""
    result = run_python(program, NUMBA_DISABLE_JIT="1", TEGVA_CACHE=str(tmp_path))
    assert result.stdout.split() == ["1.0", "15.0", "function"], result.stderr
