"""A learned policy: a playbook, and the rules by which it departs from it. It is stored as readable JSON."""

import math
import os
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from tegva.errors import InputError
from tegva.simulation.moves import Plan
from tegva.simulation.trials import DEPARTURES, FACT_NAMES, KINDS
from tegva.simulation.view import View
from tegva.store.storage import is_s3, open_file
from tegva.vocabulary import PLAYBOOKS, TOOLS

POLICY_FILE = "policy.json"
MOST_ROUNDS, MOST_RULES = DEPARTURES["round_ends"].shape[0], DEPARTURES["rules"].shape[0]
MOST_CONDITIONS = DEPARTURES["rules"].base["column"].shape[0]


class Departure(BaseModel):
    """A rule that changes the playbook's plan where every fact in `where` lies in its range.

    The move "add" adds an action with `tool`. "trim" leaves out the second of two actions with it. "drop" leaves out a
    whole plan that begins with it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    move: str
    tool: str
    where: dict[str, tuple[float | None, float | None]] = Field(max_length=MOST_CONDITIONS)  # (above, at most)
    gain: float  # in cost points, on episodes that had no part in choosing the ranges

    def __str__(self) -> str:
        bounds = [
            f"{name} {sign} {bound:g}"
            for name, limits in self.where.items()
            for sign, bound in zip((">", "<="), limits, strict=True)
            if bound is not None
        ]
        return f"{self.gain:+6.1f}  {self.move} {self.tool} if {', '.join(bounds)}"


class LearnedPolicy(BaseModel):
    """A playbook with the departures that `tegva learn` found. Call it with a view to get a plan.

    `print(policy)` lists its rules.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: Literal["tegva-policy/1"] = "tegva-policy/1"
    playbook: str = "frugal"
    rounds: tuple[tuple[Departure, ...], ...] = Field(default=(), max_length=MOST_ROUNDS)
    seeds: tuple[int, int] = (0, 0)  # it was learned on the seeds in range(*seeds)

    @model_validator(mode="after")
    def _fits_the_simulator(self) -> Self:
        rules = [rule for each in self.rounds for rule in each]
        unknown = {self.playbook} - {*PLAYBOOKS}
        for rule in rules:
            unknown |= {rule.move} - {*KINDS} | {rule.tool} - {*TOOLS} | {*rule.where} - {*FACT_NAMES}
        if unknown:
            raise ValueError(f"this tegva does not know {', '.join(sorted(unknown))}")
        if len(rules) > MOST_RULES:
            raise ValueError(f"it has more than {MOST_RULES} rules")
        return self

    @cached_property
    def departures(self) -> bytes:
        """Return the rules as the bytes of the record that the compiled simulator reads."""
        record = np.zeros((), DEPARTURES)
        record["rounds"] = len(self.rounds)
        record["round_ends"][: len(self.rounds)] = np.cumsum(list(map(len, self.rounds)))
        for row, rule in zip(record["rules"], (rule for each in self.rounds for rule in each), strict=False):
            row["tool"], row["kind"], row["gain"] = TOOLS.index(rule.tool), KINDS.index(rule.move), rule.gain
            row["conditions"] = len(rule.where)
            for index, (name, (above, at_most)) in enumerate(rule.where.items()):
                row["column"][index] = FACT_NAMES.index(name)
                row["above"][index] = -math.inf if above is None else above
                row["at_most"][index] = math.inf if at_most is None else at_most
        return record.tobytes()

    def __call__(self, view: View) -> Plan:
        return view.playbook(self.playbook, self.departures)

    def __str__(self) -> str:
        lines = [f"{self.playbook}, with these departures and what each gains:"]
        for number, rules in enumerate(self.rounds, 1):
            lines += [f"Round {number}", *map(str, sorted(rules, key=lambda rule: -rule.gain))]
        return "\n".join(lines) if self.rounds else f"{self.playbook}, from which no departure gained clearly"


def policy_file(path: str | os.PathLike[str]) -> str | None:
    """Return where the policy's JSON file is, if `path` names one or a folder that holds one. Else return None."""
    text = os.fspath(path)
    is_folder = not text.endswith(".json") if is_s3(text) else Path(text).expanduser().is_dir()
    file = f"{text.rstrip('/')}/{POLICY_FILE}" if is_folder else text
    if not file.endswith(".json"):
        return None
    storage, name = open_file(file)
    return file if storage.holds(name) else None


def load_policy(path: str | os.PathLike[str]) -> LearnedPolicy:
    """Return the policy that `tegva learn` stored. `path` is its folder or its policy.json, on disk or on S3."""
    if not (file := policy_file(path)):
        raise InputError(f"{path} holds no {POLICY_FILE}. `tegva learn` writes one after its first round.")
    storage, name = open_file(file)
    try:
        return LearnedPolicy.model_validate_json(storage.read(name).decode("utf-8-sig"))
    except (UnicodeError, ValidationError) as error:
        raise InputError(f"{file} is not a learned policy: {error}\nRun `tegva learn` on its folder again.") from None
