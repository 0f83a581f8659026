"""The simulated world: the plant, the incident, and the defender who answers it.

The world has two halves. A *lane* holds everything physical, which moves at every step: the plant, the controller, the
network, the detectors and the running costs (`physical/`). A *desk* holds everything that moves only at events: the
fault, the actions in progress, and the defender (`desk/`). The desk tells the lane which faults and remedies are in
force, in one integer called the *setting*. The lane tells the desk of alerts and of a trip.

- `incidents/` draws what goes wrong.
- `defender/` holds what the defender knows and may do. An action is refused by `desk/executor.py`, under the rules in
  `defender/permissions.py`.
- `policies/` has the playbooks and the learned rules.
- `episode.py` holds one episode's state, and `stepping.py` is the compiled loop that moves episodes on.
  Python calls it through `simulation/driver.py`.
"""
