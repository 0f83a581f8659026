"""The cache of compiled code: what its key covers, and who waits for whom."""

import shutil
import threading
from pathlib import Path

import grimp
import pytest

import tegva
from tegva.jit import cache_key, compiler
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


def test_only_the_same_kind_of_cpu_waits_for_a_compilation_and_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGVA_CACHE", str(tmp_path))
    monkeypatch.setattr("tegva.support.waiting.SILENT_SECONDS", 0.05)
    told = threading.Event()

    def compile_part():
        with compiler.compiling_once("tegva.jit.bits", "another part"):
            pass

    other_cpu, same_cpu = (threading.Thread(target=compile_part, daemon=True) for _ in range(2))
    with compiler.compiling_once("tegva.jit.bits", "part"):
        with monkeypatch.context() as patch:
            patch.setattr(compiler, "MACHINE_KEY", "another")
            other_cpu.start()
            other_cpu.join(30)
            assert not other_cpu.is_alive()
        monkeypatch.setattr("tegva.support.waiting.print", lambda *_, **__: told.set(), raising=False)
        same_cpu.start()
        assert told.wait(30) and same_cpu.is_alive()
    same_cpu.join()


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
