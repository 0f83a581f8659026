import math
import os
import re
import subprocess
import sys

import numba
import numpy as np
import pytest
from llvmlite.binding import parse_assembly

from tegva.jit import entry_point
from tegva.jit.blocks import allocate, floats, load, record, simd, store, words
from tegva.jit.constants import with_table_of_constants
from tegva.jit.elementary import portable_exp, portable_log
from tegva.jit.lanes import WIDTH, permute, where
from tegva.jit.packs import any_entry, join, reciprocals, total, weighted_total

BLOCK = record(x=floats(5), source=words(), inverses=floats(5), mixed=floats(3))
WEIGHTS = (0.3, 0.0, 1.7, 0.0, 0.0)


def test_exp_and_log_match_the_systems():
    draws = np.random.default_rng(0)
    for x in draws.uniform(-40, 40, 2000):
        assert portable_exp(x) == pytest.approx(math.exp(x), rel=3e-14)
        assert portable_log(math.exp(x)) == pytest.approx(x, abs=5e-14)
    assert (portable_exp(0.0), portable_log(1.0)) == (1.0, 0.0)
    assert (portable_exp(-1e4), portable_exp(1e4), portable_log(0.0)) == (0.0, math.inf, -math.inf)


def test_packs_compute_what_numpy_does():
    @numba.njit
    def compute(blocks):
        block = simd(blocks[0])
        block.inverses = reciprocals(block.x)
        block.mixed = join(total(block.x), permute(block.x[1], block.source), where(block.x[0] < 1.5, 7.0, block.x[4]))

    draws = np.random.default_rng(1)
    blocks = allocate(BLOCK)
    blocks["x"] = x = draws.uniform(1, 2, (5, WIDTH))
    blocks["source"] = source = draws.integers(WIDTH, size=WIDTH)
    compute(blocks)
    np.testing.assert_allclose(blocks["inverses"][0], 1 / x, rtol=2e-15)
    np.testing.assert_allclose(blocks["mixed"][0], [x.sum(0), x[1, source], np.where(x[0] < 1.5, 7, x[4])], rtol=1e-15)


def test_chosen_rows_and_weighted_totals_are_what_numpy_gives():
    @numba.njit
    def compute(blocks, one, other):
        block = simd(blocks[0])
        store(blocks[0].inverses, (other, one), load(blocks[0].x, (one, other)))
        above = where(any_entry(block.x > 1.9), 1.0, 0.0)
        block.mixed = join(weighted_total(block.x, WEIGHTS), total(block.x * WEIGHTS), above)

    blocks = allocate(BLOCK)
    blocks["x"] = x = np.random.default_rng(2).uniform(1, 2, (5, WIDTH))
    compute(blocks, 3, 1)
    assert blocks["inverses"][0].tolist() == (x[[0, 3, 0, 1, 0]] * [[0], [1], [0], [1], [0]]).tolist()
    weighted, plain, above = blocks["mixed"][0]
    assert weighted.tolist() == plain.tolist() == pytest.approx(WEIGHTS @ x, rel=1e-15)
    assert above.tolist() == (x > 1.9).any(axis=0).tolist()


def run_python(code, **variables):
    return subprocess.run([sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("access", ["load(blocks[0].x, row)", "store(blocks[0].x, row, 1.0)"])
def test_bounds_checking_catches_an_overrun_of_a_block(access):
    code = f"""
import numba
from tegva.jit.blocks import allocate, floats, load, record, store
@numba.njit
def touch(blocks, row):
    {access}
blocks = allocate(record(x=floats(2), y=floats(2)))
touch(blocks, 1)
print("within")
touch(blocks, 2)
"""
    result = run_python(code, NUMBA_BOUNDSCHECK="1")
    assert "within" in result.stdout
    assert "IndexError" in result.stderr


def test_the_cache_tells_cpus_and_bounds_checking_apart():
    code = "from tegva.jit.compiler import compiled_folder; print(compiled_folder('tegva.world.physical.lanes'))"
    settings = [{"NUMBA_BOUNDSCHECK": "0"}, {"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_CPU_NAME": "generic"}]
    assert len({run_python(code, **variables).stdout for variables in settings} - {""}) == 3


def test_a_table_takes_the_constants_of_arithmetic_and_leaves_those_that_must_stay():
    vector = "<4 x double>"
    module = f"""
define {vector} @f({vector} %x, ptr %out) {{
  %y = fmul {vector} %x, splat (double 2.5)
  store [1 x {vector}] [{vector} splat (double 7.0)], ptr %out
  %pair = select i1 true, {{{vector}}} {{{vector} splat (double 9.0)}}, {{{vector}}} zeroinitializer
  br label %end
end:
  %z = phi {vector} [ splat (double 3.0), %0 ]
  %sum = fadd {vector} %z, splat (double 2.5)
  ret {vector} %sum
}}"""
    parsed = parse_assembly(with_table_of_constants(module, 4))
    parsed.verify()
    assert [str(parsed).count(f"splat (double {number}") for number in ("2.5", "7.0", "9.0", "3.0")] == [1, 1, 1, 1]
    assert str(parsed).count("= load") == 2


def test_an_entry_point_with_constants_can_call_another(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGVA_CACHE", str(tmp_path))

    @entry_point
    def scale(blocks):
        block = simd(blocks[0])
        block.x = block.x * 2.5

    @entry_point
    def scale_and_shift(blocks):
        scale(blocks)
        block = simd(blocks[0])
        block.x = block.x + 3.5

    blocks = allocate(record(x=floats()))
    blocks["x"] = 1
    scale_and_shift(blocks)
    assert blocks["x"].tolist() == [[6.0] * WIDTH]


def test_plain_loops_outside_the_simulator_run_in_vectors_and_give_numpys_bits(tmp_path, monkeypatch):
    monkeypatch.setenv("TEGVA_CACHE", str(tmp_path))

    @entry_point
    def add_share(totals, values):
        for place in range(len(totals)):
            totals[place] += 0.37 * values[place]

    totals, values = np.random.default_rng(0).normal(size=(2, 101))
    expected = totals + 0.37 * values
    add_share(totals, values)
    assert totals.tolist() == expected.tolist()
    assert re.search(r"fadd <\d+ x double>", add_share.inspect_llvm(add_share.signatures[0]))
