import re
import subprocess
import sys

import pytest

from tests.pipeline.helpers import REPOSITORY, environment

# Like a notebook, `python -c` has no main file that a worker could import again.
CELL = """
import sys, tegva
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv

envs = make_vec_env(sys.argv[1], 2, seed=0, vec_env_cls=SubprocVecEnv)
envs.reset()
print(len(envs.step([109, 109])[1]))
envs.close()
"""


@pytest.mark.long
def test_subprocess_workers_find_the_environment_by_the_documented_name():
    page = (REPOSITORY / "docs" / "guides" / "environment.md").read_text(encoding="utf-8")
    name = re.search(r'"(tegva:[^"]+)"', page)[1]
    assert subprocess.check_output([sys.executable, "-c", CELL, name], env=environment(), text=True) == "2\n"
