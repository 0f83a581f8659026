"""Online: trains sb3-contrib's MaskablePPO on the flat observation, and scores it on unseen episodes."""

import argparse

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from tegva import benchmark

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--recipe", default="stress")
parser.add_argument("--steps", type=int, default=300_000)
parser.add_argument("--episodes", type=int, default=200, help="to score on")
options = parser.parse_args()
torch.set_num_threads(1)


def make_env() -> gymnasium.Env:
    return gymnasium.make("tegva/IncidentResponse-v1", recipe=options.recipe, mask="candidates")


envs = VecNormalize(make_vec_env(make_env, 8, seed=None), norm_obs=False, gamma=0.995)
model = MaskablePPO("MlpPolicy", envs, n_steps=512, batch_size=512, n_epochs=4, learning_rate=1e-3, gamma=0.995)
model.policy.action_net.bias.data[-1] += 4  # most wake-ups call for nothing, so exploration starts near that
model.learn(options.steps)


def ppo(view) -> np.ndarray:
    observation = torch.tensor(view.observation[None])
    with torch.no_grad():
        return model.policy.get_distribution(observation, view.candidate_mask).distribution.probs[0].numpy()


results = benchmark.play(options.recipe, rules=["do_nothing"], policies={"ppo": ppo}, episodes=options.episodes)
print(results.table().markdown())
