"""Offline: trains d3rlpy's DiscreteBC on a Minari export. It needs no tegva, and writes policy.py for `tegva play`.

MINARI_DATASETS_PATH=EXPORT python train_d3rlpy.py
"""

from pathlib import Path

import d3rlpy
import minari
import numpy as np

episodes = list(minari.load_dataset("tegva/train-v0"))
data = d3rlpy.dataset.MDPDataset(
    observations=np.concatenate([each.observations[:-1] for each in episodes]),
    actions=np.concatenate([each.actions for each in episodes]),
    rewards=np.concatenate([each.rewards for each in episodes]),
    terminals=np.concatenate([each.terminations for each in episodes]),
    timeouts=np.concatenate([each.truncations for each in episodes]),
)
d3rlpy.seed(0)
learner = d3rlpy.algos.DiscreteBCConfig(batch_size=256, beta=0.0).create()
learner.fit(data, n_steps=10_000, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False)
learner.save_policy("offline.pt")
Path("policy.py").write_text(
    "import torch\n\n"
    'network = torch.jit.load("offline.pt")\n\n\n'
    "def offline(view):\n"
    "    return network(torch.tensor(view.observation[None]))\n"
)
