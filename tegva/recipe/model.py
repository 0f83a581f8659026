"""The `Recipe` model: its top-level keys, the rules that span its sections, and what follows from its values."""

import math
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, ValidationError, ValidationInfo, model_validator

from tegva.recipe import value_types
from tegva.recipe.merging import leaves, merged, picked
from tegva.recipe.sections import (
    MAX_REPLICATES,
    Attacks,
    Costs,
    Decisions,
    Detectors,
    Executor,
    Incidents,
    Labels,
    LinkReports,
    Plant,
    Results,
    Section,
    Summaries,
    ToolSettings,
)
from tegva.recipe.value_types import Integer, describe
from tegva.vocabulary import (
    ATTACK_TOOLS,
    CAUSES,
    OWN_BEHAVIOUR,
    PUBLISHED,
    TOOLS,
    UNCOVERED_ATTACKS,
    Vocabulary,
    first_rows,
)
from tegva.vocabulary.clock import CHECKPOINT_SECONDS, STEP_SECONDS, WINDOW_STEPS

# Limits that keep an episode in memory: the first on a decision's random draws, the second on the stored rollouts.
MAX_REPLICATE_HOURS = 3072
MAX_DECISION_REPLICATE_HOURS = 20_000
# In a busy episode the follow-up acts about this often, and so do new alerts arrive and actions end.
BUSY_WAKEUPS = 15
BUSY_CHANNELS = 4  # In such an episode, this many channels repeat their alerts in different windows.
# The keys that the priors and the likelihoods read. Only these can be set under [belief].
BELIEVED_KEYS = (
    *(f"incidents.{table}" for table in ("kind", "link", "module")),
    *(f"attacks.{key}" for key in ("share", "forgery", "returns_after", "report_when_present", "report_when_absent")),
    *(f"link_reports.{key}" for key in ("when_down", "when_up", "delay", "spread")),
    *(f"results.{key}" for key in ("trace_accuracy", "operator_accuracy")),
    *(
        f"tools.{tool}.{key}"
        for tool in TOOLS
        for key in ("accuracy", "false_alarm")
        if key in value_types.tool_keys(tool)
    ),
)


class Implied(NamedTuple):
    """A value that other settings force on a key, whatever the recipe's source gives for it."""

    key: str  # as section.name
    value: str
    applies: Callable[["Recipe"], bool]
    reason: str
    remedy: str  # what would free the key


IMPLIED = (
    Implied(
        "labels.sampling",
        "independent",
        lambda recipe: recipe.numerics == "published",
        "numerics = published always samples independently",
        "Use numerics = stable",
    ),
    Implied(
        "plant.controller",
        "ricker",
        lambda recipe: recipe.plant.has_modes,
        "any mode but base runs under ricker",
        "Set plant.mode = base",
    ),
)


class Recipe(Section):
    """Every parameter of a build, validated and frozen. `load_recipe` makes one; `tegva recipe` explains the keys."""

    episodes: Integer = Field(ge=1, le=10_000_000)
    first_seed: Integer = Field(ge=0, le=2**40)
    replicates: Integer = Field(ge=1, le=MAX_REPLICATES)
    horizon: Integer = Field(ge=CHECKPOINT_SECONDS, le=172_800, multiple_of=CHECKPOINT_SECONDS)
    noise_seed: Integer = Field(ge=0, le=2**40)
    follow_up: value_types.FollowUp
    behaviour: value_types.Behaviour
    numerics: value_types.Numerics
    decisions: Decisions
    labels: Labels
    incidents: Incidents
    attacks: Attacks
    plant: Plant
    summaries: Summaries
    link_reports: LinkReports
    detectors: Detectors
    tools: Annotated[dict[str, ToolSettings], value_types.one_for_each("tool", PUBLISHED.tools, optional=TOOLS)]
    results: Results
    executor: Executor
    costs: Costs
    belief: dict[str, Any]

    @model_validator(mode="after")
    def _take_implied_values(self) -> Self:
        for key, implied in self.implied.items():
            section, name = key.split(".")
            # A recipe is frozen only for its users.
            vars(self)[section] = getattr(self, section).model_copy(update={name: implied.value})
        return self

    @model_validator(mode="after")
    def _precision_has_replicates_to_add(self) -> Self:
        if self.labels.wanted_error and self.labels.most_replicates <= self.replicates:
            raise ValueError(
                f"labels.precision adds replicates from replicates ({self.replicates}) up to labels.most_replicates "
                f"({self.labels.most_replicates}), so it could add none. Lower the first, raise the second, "
                "or set labels.precision = none"
            )
        return self

    @model_validator(mode="after")
    def _rollouts_fit_in_memory(self) -> Self:
        key = "labels.most_replicates" if self.labels.wanted_error else "replicates"
        hours = self.most_replicates * self.horizon / 3600
        counted = "decisions.per_episode"
        if self.decisions.whole_episode:
            counted = f"the {self.episode_decisions} decisions that decisions.chance_* give a busy episode"
        for product, size, limit in (
            (key, hours, MAX_REPLICATE_HOURS),
            (f"{counted} * {key}", self.episode_decisions * hours, MAX_DECISION_REPLICATE_HOURS),
        ):
            if size > limit:
                raise ValueError(
                    f"{product} * the horizon in hours is {size:g}, above the limit of {limit} that keeps an "
                    "episode in memory. Lower one of them"
                )
        return self

    @model_validator(mode="after")
    def _the_published_integrator_has_no_substeps(self) -> Self:
        if self.numerics == "published" and self.plant.substeps > 1:
            raise ValueError("the published numerics take no sub-steps. Set plant.substeps = 1, or numerics = stable")
        return self

    @model_validator(mode="after")
    def _an_observer_has_a_belief(self) -> Self:
        if self.labels.observer and self.why_no_belief:
            raise ValueError(f"{self.why_no_belief}, or labels.observer = false")
        return self

    @model_validator(mode="after")
    def _every_mode_can_be_run(self) -> Self:
        if self.numerics == "published" and self.plant.controller != "published":
            raise ValueError(
                "the published numerics serve only the base case under the published controller. Set numerics = "
                "stable, or plant.mode = base and plant.controller = published"
            )
        if not all(any(self.incidents.backgrounds_in(mode).values()) for mode in self.plant.modes):
            raise ValueError(
                "mode4 never draws IDV1 as its background, which alone would trip it. Give another one weight in "
                "incidents.background, or leave mode4 out of plant.mode"
            )
        return self

    @model_validator(mode="after")
    def _tools_have_their_own_settings(self) -> Self:
        for name, settings in self.tools.items():
            if settings.model_dump().keys() != set(keys := value_types.tool_keys(name)):
                raise ValueError(f"tools.{name} needs {', '.join(keys)}, and nothing else")
        return self

    @model_validator(mode="after")
    def _settle_belief_and_tools(self, info: ValidationInfo) -> Self:
        """Validate [belief] and spell it canonically, and drop the attack tools from a recipe without attacks."""
        if info.context == "believed":
            return self
        paths = [path for path, _ in leaves(self.belief)]
        for key in map(".".join, paths):
            if key not in BELIEVED_KEYS:
                raise ValueError(f"belief.{key} would change no weight. [belief] takes: {', '.join(BELIEVED_KEYS)}")
        if paths:
            self.belief.update(picked(self.believed().model_dump(mode="json"), paths))
        if not self.has_attacks:
            for tool in ATTACK_TOOLS:
                self.tools.pop(tool, None)
        return self

    def believed(self) -> "Recipe":
        """Return the recipe that the defender believes in, which has the values of [belief]. The posterior uses it."""
        if not self.belief:
            return self
        true = self.model_dump(exclude={"belief"})
        tools = {name: own for name, own in self.belief.get("tools", {}).items() if name in self.tools}
        try:
            table = merged(true, self.belief | {"tools": tools})
            return Recipe.model_validate(table | {"belief": {}}, context="believed")
        except ValidationError as error:
            raise ValueError("; ".join(f"belief.{describe(problem)}" for problem in error.errors())) from None

    @property
    def implied(self) -> dict[str, Implied]:
        """The values that this recipe's other settings force, by dotted key."""
        return {each.key: each for each in IMPLIED if each.applies(self)}

    @property
    def own_behaviour(self) -> tuple[str, str] | None:
        """The file and function of a user's behaviour policy, or None if playbooks play the episodes."""
        return value_types.split_follow_up(self.behaviour) if isinstance(self.behaviour, str) else None

    @property
    def behaviours(self) -> tuple[str, ...]:
        """The values that an episode's `mode` can take."""
        return (OWN_BEHAVIOUR,) if self.own_behaviour else tuple(self.behaviour)

    def without_folders(self) -> "Recipe":
        """Return the recipe without the folders of users' files, which change no result and may be private."""
        texts = {key: value for key in value_types.CODE_KEYS if isinstance(value := getattr(self, key), str)}
        return self.model_copy(update={key: value_types.without_folder(text) for key, text in texts.items()})

    @property
    def has_attacks(self) -> bool:
        """Whether attacks can happen in this world, or the defender believes that they can."""
        shares = (self.attacks.share, self.belief.get("attacks", {}).get("share"))
        return any(shares) or any(map(self.incidents.kind.get, UNCOVERED_ATTACKS))

    @property
    def causes(self) -> tuple[str, ...]:
        """The names of the causes that exist in this world."""
        drawn = {**self.incidents.kind, "link_attack": self.has_attacks}
        return tuple(name for name in CAUSES if name in PUBLISHED.causes or drawn.get(name))

    @property
    def vocabulary(self) -> Vocabulary:
        """The causes and tools up to the last that this world has. Adding later ones changes nothing in its builds."""
        rows = CAUSES.index(self.causes[-1]) + 1, max(map(TOOLS.index, self.tools)) + 1
        extras = (self.decisions.asks_follow_up, self.executor.crews, self.plant.has_modes, self.labels.observer)
        return first_rows(*rows, *extras)

    @property
    def why_no_belief(self) -> str | None:
        """Why a view of this world gives no belief, with what to do about it; or None if it gives one."""
        if self.summed_clock:
            return "a belief needs the stable numerics, whose analysers keep time. Set numerics = stable"
        if not self.plant.noise_scale:
            return "a belief weighs the readings by their noise, and there is none. Set plant.noise_scale above 0"
        return None

    @property
    def observer_replicates(self) -> int:
        """The number of worlds behind `y_J_observer`. Each draws its incident too, so it exceeds `replicates`."""
        return min(4 * self.replicates, MAX_REPLICATES)

    @property
    def summed_clock(self) -> bool:
        """Whether time is a running sum of floating-point steps, as in the published sets, and not a count of steps."""
        return self.numerics == "published"

    @property
    def seeds(self) -> range:
        """The seeds of the episodes."""
        return range(self.first_seed, self.first_seed + self.episodes)

    @property
    def episode_decisions(self) -> int:
        """The most decisions in an episode or, if they come from the whole of it, an estimate for a busy one."""
        settings = self.decisions
        if not settings.whole_episode:
            return settings.per_episode
        length, window = self.incidents.onset[1] + self.incidents.duration, WINDOW_STEPS * STEP_SECONDS
        repeat_windows = self.detectors.repeat_windows
        alerts = length / window * min(1, BUSY_CHANNELS / repeat_windows)  # A window's alerts arrive together.
        # An alert counts as new if the one that it repeats has expired.
        repeats_are_new = self.detectors.lifetime <= repeat_windows * window
        return math.ceil(
            alerts * (settings.chance_if_new_alert if repeats_are_new else settings.chance_if_repeated_alert)
            + length / self.executor.tick * settings.chance_otherwise
            + BUSY_WAKEUPS * (settings.chance_if_acting + settings.chance_if_new_alert + settings.chance_otherwise)
        )

    @property
    def most_replicates(self) -> int:
        """The most replicates that a decision can get."""
        return self.labels.most_replicates if self.labels.wanted_error else self.replicates

    @property
    def checkpoints(self) -> int:
        """The number of half hours in the horizon. A rollout records its costs at the end of each."""
        return self.horizon // CHECKPOINT_SECONDS
