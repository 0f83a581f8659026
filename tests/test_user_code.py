"""The identity of a user's code changes with all that its answers depend on, and with nothing else."""

import dataclasses
import functools
import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest

from tegva.errors import InputError
from tegva.user_code.identity import identify
from tegva.user_code.loading import UserCode, load_function
from tests.pipeline.helpers import environment

# Each defines `policy`, whose answers depend on X.
DEPENDING_ON_X = {
    "constant": "policy = lambda view: X",
    "global": "weight = X\ndef policy(view): return weight",
    "helper": "def helper(): return [weight for _ in 'a']\nweight = X\ndef policy(view): return helper()",
    "closure": "policy = (lambda weight: lambda view: weight)(X)",
    "default": "def policy(view, *, weight=X): return weight",
    "attribute": "def policy(view): return policy.weight\npolicy.weight = X",
    "partial": "import functools, numpy\npolicy = functools.partial(lambda view, w: w[0], w=numpy.full(2000, X))",
    "cached": "import functools\nweight = X\npolicy = functools.cache(lambda view: weight)",
    "set": "weights = {'a', 'b', 'c', X}\ndef policy(view): return view in weights",
    "method": "class A:\n def __init__(self, w): self.w = w\n def act(self, view): return self.w\npolicy = A(X).act",
    "slots": "class A:\n __slots__ = ['w']\n def __call__(self, view): return self.w\npolicy = A()\npolicy.w = X",
    "inherited": "class A:\n w = property(lambda _: X)\nclass B(A):\n def __call__(s, v): return s.w\npolicy = B()",
    "dataclass": "from dataclasses import *\n@dataclass\nclass A:\n w: int\n def f(s, v): return s.w\npolicy = A(X).f",
    "generator": "import numpy\ndraws = numpy.random.default_rng(X)\ndef policy(view): return draws.random()",
    "global seed": "import numpy as np\nnp.random.seed(X)\ndef policy(view): return np.random.rand()",
    "random": "import random\nrandom.seed(X)\ndef policy(view): return random.choice(view)",
    "frame": "import pandas\ntable = pandas.DataFrame({'a': [X], 'b': ['c']})\ndef policy(view): return table.a[0]",
    "ufunc": "from numpy import tanh\nimport re\nword = re.compile('X')\npolicy = lambda view: tanh(word.groups)",
    "vectorize": "import numba\nw = X\nf = numba.vectorize(lambda a: a * w)\ndef policy(view): return f(1)",
    "loading constructor": (
        "import logging, pathlib, numpy\nclass A:\n"
        " def __init__(s, path): s.path, s.log, s.w = path, logging.getLogger(), numpy.load(path) if 0 else X\n"
        " def __getstate__(s): return {}\n def __call__(s, view): return s.w\npolicy = A(pathlib.Path('a'))"
    ),
    "constructed anew": "class A:\n def __init__(s): s.w = X\n def __call__(s, v): s.__init__()\npolicy = A.__new__(A)",
    "trees": (
        "from sklearn.ensemble import HistGradientBoostingRegressor as Trees\n"
        "policy = Trees(max_iter=1, random_state=0).fit([[0], [1]], [0, X]).predict"
    ),
    "sklearn": "from sklearn.linear_model import Ridge\npolicy = Ridge().fit([[0], [1]], [0, X]).predict",
    "torch": "import torch\npolicy = torch.nn.Linear(1, 1, bias=False)\ntorch.nn.init.constant_(policy.weight, X)",
}
UNKNOWABLE = {
    "open": "def policy(view): return open(view).read()",
    "numpy": "from numpy import loadtxt as get\ndef policy(view): return get(view)",
    "environment": "import os\ndef policy(view): return os.environ['MOVE']",
    "late import": "def policy(view):\n import urllib.request as web\n return web.urlopen(view)",
    "clock": "from time import time\ndef policy(view): return time()",
    "path": "from pathlib import Path\nfile = Path('a')\ndef policy(view): return file.exists()",
    "filled cache": "import functools\nget = functools.cache(lambda: 1)\nget()\ndef policy(view): return get()",
    "timestamp": "import pandas as pd\ndef policy(view): return pd.Timestamp.now()",
    "torch draw": "import torch\ndef policy(view): return torch.rand(1)",
    "generator": "moves = (each for each in 'ab')\ndef policy(view): return next(moves)",
}


def from_cell(source):
    """As in a notebook, the code has no file."""
    exec(source, names := {"__name__": "__main__"})
    return names["policy"]


@pytest.mark.parametrize("case", DEPENDING_ON_X)
def test_it_follows_what_the_code_holds(case):
    one, other, again = (identify(from_cell(DEPENDING_ON_X[case].replace("X", x))) for x in "121")
    assert one.digest and other.digest and one == again != other


@pytest.mark.parametrize("case", UNKNOWABLE)
def test_code_that_may_read_outside_has_none_unless_it_names_a_version(case):
    policy = from_cell(UNKNOWABLE[case])
    assert identify(policy).digest is None
    policy.policy_version = "a"
    named = identify(functools.partial(policy))
    policy.policy_version = "b"
    assert named.digest and named != identify(policy)


def test_it_follows_a_neighbouring_module_and_a_named_file(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "neighbour_of_mine.py").write_text("weight = 1\ndef get(): return weight")
    (tmp_path / "mine.py").write_text("import neighbour_of_mine as n\ndef f(view): return n.get(), 'table.npy'")
    policy, seen = load_function("policy", "mine.py:f"), set()
    for weight, table in ((1, 1), (2, 1), (2, 2), (1, 1)):
        sys.modules["neighbour_of_mine"].weight = weight
        np.save("table.npy", table)
        seen.add(identify(policy).digest)
    assert len(seen - {None}) == 3


def test_a_module_that_is_handed_on_counts_whole_and_each_folder_has_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    policies = []
    for weight in (1, 2):
        (folder := tmp_path / str(weight)).mkdir()
        (folder / "config_of_mine.py").write_text(f"import os\nweight = {weight}")
        (folder / "p.py").write_text("import config_of_mine as c\nget = lambda m: m.weight\nf = lambda view: get(c)")
        policies.append(load_function("policy", f"{folder / 'p.py'}:f"))
    assert [pickle.loads(cloudpickle.dumps(each))(None) for each in policies] == [1, 2]
    assert len({identify(each).digest for each in policies} - {None}) == 2


@pytest.mark.parametrize("case", ["global seed", "random"])
def test_the_state_of_a_global_generator_does_not_keep_code_from_a_worker(case):
    one, other = (identify(from_cell(DEPENDING_ON_X[case].replace("X", x))) for x in "12")
    assert one.portable_digest == other.portable_digest is not None


def test_pinned_code_loads_elsewhere_only_with_the_same_values_in_any_order(tmp_path):
    (tmp_path / "p.py").write_text("TABLE = dict.fromkeys(open(__file__ + '.txt').read())\nf = lambda view: TABLE")
    (values := tmp_path / "p.py.txt").write_text("ab")
    code = UserCode.read("behaviour", str(tmp_path / "p.py"), "f").pinned()
    values.write_text("ba")
    elsewhere = dataclasses.replace(code, reading="in another process")
    assert list(elsewhere.load()(None)) == ["b", "a"] and elsewhere.identity().digest != code.identity().digest
    values.write_text("ac")
    with pytest.raises(InputError, match="holds other values on a worker"):
        dataclasses.replace(code, reading="in a third").load()


def test_it_is_the_same_in_another_process():
    source = DEPENDING_ON_X["set"].replace("X", "1")
    code = f"from tegva.user_code.identity import identify\n{source}\nprint(identify(policy).digest)"
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment() | {"PYTHONHASHSEED": "7"})
    assert printed.decode().strip() == identify(from_cell(source)).digest
