"""What the dataset would hold for the present wake-ups of several episodes, as columns for a rule or a model."""

import numpy as np

from tegva.dataset.fields import SLOTS
from tegva.jit import compiled, entry_point
from tegva.jit.records import copy_array
from tegva.vocabulary import MODES, PAYLOAD_WIDTH, SOURCES, WAIT
from tegva.world.engine import policy_address
from tegva.world.policies.plans import POLICY, new_plan
from tegva.world.state import State, state_at

call_policy = POLICY.call

TIMES = ("event_start", "event_time", "arrival_time", "valid_until")


def shown_items(addresses: np.ndarray, valid: np.ndarray) -> dict[str, np.ndarray]:
    """Return the items in the dataset's slots, for episodes that have just been surveyed.

    `valid` has each episode's number of valid items. The column `decision` says whose an item is.
    """
    counts = np.array(valid, np.int64)
    sizes = np.minimum(counts, SLOTS)
    size = sizes.sum()
    sources, times, payloads = (
        np.empty(size, np.int8),
        np.empty((len(TIMES), size)),
        np.empty((size, PAYLOAD_WIDTH), "f4"),
    )
    _copy_items(np.array(addresses, np.int64), counts, np.empty(len(SOURCES), np.int64), sources, times, payloads)
    columns = {"decision": np.repeat(np.arange(len(sizes)), sizes), "source": sources, "payload": payloads}
    return columns | dict(zip(TIMES, times, strict=True))


def first_advised(addresses: np.ndarray) -> dict[str, np.ndarray]:
    """Return, for each of the paper's two playbooks, the action that it would begin with in each episode."""
    actions = np.empty((len(MODES), len(addresses)), np.int64)
    _ask_playbooks(np.array(addresses, np.int64), np.array(list(map(policy_address, MODES))), actions)
    return dict(zip(MODES, actions, strict=True))


@compiled
def _share_out_slots(state: State, valid: int, places: np.ndarray) -> tuple[int, int]:
    """Return how many items of each source fit in the slots, and how many slots are then left.

    The dataset takes each source's newest item, then each one's second newest, and so on, until the slots are full.
    This is the compiled form of that rule in `dataset/evidence.py`, and a test holds the two equal.
    """
    places.fill(0)
    for index in range(valid):
        places[state.live[index].source] += 1
    rounds, left = 0, SLOTS
    while True:
        taking = 0
        for source in range(len(places)):
            taking += places[source] > rounds
        if taking > left:
            return rounds, left
        rounds, left = rounds + 1, left - taking


@entry_point
def _copy_items(
    addresses: np.ndarray,
    counts: np.ndarray,
    ranks: np.ndarray,
    sources: np.ndarray,
    times: np.ndarray,
    payloads: np.ndarray,
) -> None:
    end = 0
    for episode in range(len(addresses)):
        state, valid = state_at(addresses[episode]), counts[episode]
        rounds, left = _share_out_slots(state, valid, ranks) if valid > SLOTS else (SLOTS, 0)
        ranks.fill(0)
        slot = end = end + min(valid, SLOTS)
        for index in range(valid - 1, -1, -1):
            entry = state.live[index]
            rank = ranks[entry.source]
            ranks[entry.source] += 1
            if rank < rounds or (rank == rounds and left):
                slot, left = slot - 1, left - (rank == rounds)
                item = state.items[entry.row]
                sources[slot] = item.source
                times[0, slot], times[1, slot] = item.event_start, item.event_time
                times[2, slot], times[3, slot] = item.arrival_time, item.valid_until
                copy_array(payloads[slot], item.payload)


@entry_point
def _ask_playbooks(addresses: np.ndarray, policies: np.ndarray, actions: np.ndarray) -> None:
    for episode in range(len(addresses)):
        state = state_at(addresses[episode])
        plan = state.plan[0]
        for mode in range(len(policies)):
            new_plan(plan)
            call_policy(policies[mode], state.desk[0].defender, plan)
            actions[mode, episode] = plan.actions[0] if plan.size else WAIT
