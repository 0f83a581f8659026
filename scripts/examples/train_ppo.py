"""Online: trains sb3-contrib's MaskablePPO on the flat observation, and scores it on unseen episodes."""

import argparse
from typing import Any

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from tegva import benchmark
from tegva.simulation.view import View

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--recipe", default="stress")
parser.add_argument("--steps", type=int, default=100_000, help="of ten minutes each")
parser.add_argument("--seed", type=int, default=0, help="of the training")
parser.add_argument("--episodes", type=int, default=300, help="to score on")
options = parser.parse_args()
torch.set_num_threads(1)


def period(observation: np.ndarray) -> int:
    return int(observation[0] * 6)  # the first number is the clock, in hours


class EveryTenMinutes(gymnasium.Wrapper):
    """Each action's end is a wake-up, so a learner that discounts by wake-ups can make a trip look far away."""

    def reset(self, **arguments: Any) -> tuple:
        observation, info = self.env.reset(**arguments)
        self.period = period(observation)
        return observation, info

    def step(self, action: int) -> tuple:
        observation, total, tripped, ended, info = self.env.step(action)
        while period(observation) == self.period and not (tripped or ended):
            observation, reward, tripped, ended, info = self.env.step("nothing")
            total += reward
        self.period = period(observation)
        return observation, total, tripped or ended, False, info  # no cost follows the end


def make_env() -> gymnasium.Env:
    return EveryTenMinutes(gymnasium.make("tegva/IncidentResponse-v1", recipe=options.recipe, mask="candidates"))


envs = VecNormalize(make_vec_env(make_env, 16), clip_obs=5)
model = MaskablePPO(
    "MlpPolicy", envs, n_steps=64, batch_size=128, n_epochs=4, learning_rate=1e-3, gae_lambda=0.8, seed=options.seed
)
model.policy.action_net.bias.data[-1] += 2  # most steps call for nothing, so exploration starts near that
model.learn(options.steps)


def ppo(view: View) -> int | str:
    if view.notes.get("period") == period(view.observation):
        return "nothing"
    view.notes["period"] = period(view.observation)
    observation = envs.normalize_obs(view.observation)
    return int(model.predict(observation, action_masks=view.candidate_mask, deterministic=True)[0])


results = benchmark.play(
    options.recipe, rules=["do_nothing"], policies={"ppo": ppo}, episodes=options.episodes, first_seed=8_000_000
)
print(results.table().markdown())
print("ppo minus do_nothing:", results["difference"]["ppo"]["do_nothing"]["cost"])
