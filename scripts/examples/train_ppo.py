"""Trains sb3-contrib's MaskablePPO on the environment, then scores it beside the playbooks on unseen episodes."""

import argparse

import gymnasium
import numpy as np
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from tegva import benchmark
from tegva.vocabulary import PAYLOAD_WIDTH, Kind

KINDS = (Kind.ALERT, Kind.LINK_HEALTH, Kind.TRACE_LINK, Kind.OPERATOR_REPORT, Kind.RECEIPT)
FEATURES = gymnasium.spaces.Box(0, 1, (len(KINDS) * PAYLOAD_WIDTH,))


def features(observation: dict[str, np.ndarray]) -> np.ndarray:
    """Which of each kind's flags are set in any valid item."""
    pooled = [observation["payload"][observation["kind"] == kind].max(axis=0, initial=0) for kind in KINDS]
    return np.concatenate(pooled).clip(0, 1)


def make_env() -> gymnasium.Env:
    env = gymnasium.make("tegva/IncidentResponse-v0", recipe="stress")
    return gymnasium.wrappers.TransformObservation(env, features, FEATURES)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=10_000)
parser.add_argument("--episodes", type=int, default=10, help="to score on")
options = parser.parse_args()

envs = VecNormalize(DummyVecEnv([make_env] * 4), norm_obs=False)
model = MaskablePPO("MlpPolicy", envs, n_steps=256, batch_size=256, learning_rate=1e-3, seed=0)
model.learn(options.steps)


def ppo(observation: dict[str, np.ndarray], env: gymnasium.Env) -> np.ndarray:
    return model.predict(features(observation), action_masks=env.action_masks(), deterministic=True)[0]


results = benchmark.play("stress", rules=["do_nothing"], policies={"ppo": ppo}, episodes=options.episodes)
for name, score in results["scores"].items():
    print("{name}: cost {mean:.1f} [{low:.1f}, {high:.1f}]".format(name=name, **score["cost"]))
