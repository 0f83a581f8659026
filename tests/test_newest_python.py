"""The pinned results hold on the newest Python too, whose built-in arithmetic may round differently."""

import pytest

from tests.newest_python import ROOT, run

pytestmark = pytest.mark.long


def test_the_pinned_results_hold_on_the_newest_python(newest_python, tmp_path, monkeypatch):
    monkeypatch.setenv("TEGVA_CACHE", str(tmp_path / "cache"))
    installed = run(newest_python, "-m", "pip", "install", "--no-deps", ROOT)
    assert installed.returncode == 0, installed.stdout
    tested = run(newest_python, "-m", "pytest", "-p", "no:cacheprovider", "tests/test_pinned_results.py")
    print(tested.stdout)
    assert tested.returncode == 0
