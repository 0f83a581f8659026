"""The `Recipe` model: its sections, and the limits of each value. natural.toml explains what each key means."""

import math
from pathlib import PureWindowsPath
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from tegva.recipe import value_types
from tegva.recipe.merging import leaves, merged, picked
from tegva.recipe.value_types import Amount, Count, Duration, Integer, Number, Probability, Spread, describe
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
from tegva.vocabulary.clock import CHECKPOINT_SECONDS, STEP_SECONDS, WARM_UP_STEPS, WINDOW_STEPS

MAX_REPLICATES = 1024
# Limits that keep an episode in memory: the first on a decision's random draws, the second on the stored rollouts.
MAX_REPLICATE_HOURS = 3072
MAX_DECISION_REPLICATE_HOURS = 20_000
BUSY_WAKEUPS = 10  # about how often in a busy episode the follow-up acts, and how often a new alert arrives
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


class Section(BaseModel):
    """A table of a recipe. It is frozen, and refuses unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Decisions(Section):
    per_episode: Integer = Field(ge=1, le=200)
    before_onset: Integer = Field(ge=0, le=200)
    always_first: Integer = Field(ge=0, le=200)
    later_chance: Probability
    whole_episode: bool
    chance_if_acting: Number = Field(gt=0, le=1)
    chance_if_new_alert: Number = Field(gt=0, le=1)
    chance_if_repeated_alert: Number = Field(gt=0, le=1)
    chance_otherwise: Number = Field(gt=0, le=1)
    follow_up_candidates: bool
    exploration: Probability
    candidate_items: Count
    citation_items: Count

    @model_validator(mode="after")
    def _early_decisions_are_among_all(self) -> Self:
        if self.before_onset > self.per_episode:
            raise ValueError(
                f"before_onset ({self.before_onset}) counts among per_episode ({self.per_episode}) "
                "and cannot exceed it. Lower the first or raise the second"
            )
        return self

    @property
    def asks_follow_up(self) -> bool:
        """Whether a decision depends on the follow-up's move at its wake-up, and stores that move."""
        return self.whole_episode or self.follow_up_candidates


class Labels(Section):
    sampling: value_types.Sampling
    precision: value_types.Precision
    most_replicates: Integer = Field(ge=1, le=MAX_REPLICATES)
    redraw_running: bool

    @property
    def stratified(self) -> bool:
        return self.sampling == "stratified"

    @property
    def wanted_error(self) -> float | None:
        """`precision` in points, or None if every decision gets the same number of replicates."""
        return None if self.precision == "none" else self.precision


class Incidents(Section):
    onset: value_types.OnsetRange
    duration: Number = Field(ge=60, le=720_000)
    backup_missing: Probability
    background: value_types.BackgroundWeights
    kind: value_types.KindWeights
    link: value_types.LinkWeights
    module: value_types.ModuleWeights
    sensor_fault: value_types.SensorFaultWeights
    bias: value_types.ShareRange
    drift: value_types.ShareRange
    sensors: value_types.Sensors
    disturbances: value_types.Disturbances

    @model_validator(mode="after")
    def _a_disturbance_can_differ_from_the_background(self) -> Self:
        first, *others = set(self.disturbances)
        if not others and self.kind.get("disturbance") and self.background.get(first):
            raise ValueError(
                f"{first} is the only one of the disturbances and also a background, but an incident must differ "
                f"from its background. Add another disturbance, or give {first} no weight in incidents.background"
            )
        return self

    @model_validator(mode="after")
    def _a_replay_has_a_link(self) -> Self:
        if self.kind.get("replay") and not any(self.sensor_links.values()):
            raise ValueError("a replay needs a sensor link. Give one weight in incidents.link")
        return self

    def backgrounds_in(self, mode: str) -> dict[str, float]:
        """Return the weights of `background` in an operating mode. Mode 4 never draws IDV1, which alone trips it."""
        return {name: weight for name, weight in self.background.items() if (mode, name) != ("mode4", "IDV1")}

    @property
    def sensor_links(self) -> dict[str, float]:
        """The weights of `link`, without the actuator links."""
        return {name: weight for name, weight in self.link.items() if name.startswith("sensor:")}


class Attacks(Section):
    share: Probability
    forgery: Probability
    returns_after: Number = Field(ge=WINDOW_STEPS * STEP_SECONDS, le=1e12)
    report_when_present: Probability
    report_when_absent: Probability
    replay_seconds: Number = Field(gt=0, le=WARM_UP_STEPS * STEP_SECONDS)
    forced_reading: value_types.MultipleRange

    @property
    def return_chance(self) -> float:
        """The chance, in each window, that an attacker who has let go comes back."""
        return WINDOW_STEPS * STEP_SECONDS / self.returns_after


class Plant(Section):
    mode: value_types.OperatingModes
    controller: value_types.Controller
    noise_scale: Number = Field(ge=0, le=3)
    near_limit_share: Probability
    substeps: Integer = Field(ge=1, le=1000)

    @model_validator(mode="after")
    def _a_mode_implies_rickers_controller(self) -> Self:
        if self.has_modes:
            vars(self)["controller"] = "ricker"  # the section is frozen only for its users
        return self

    @property
    def modes(self) -> dict[str, float]:
        """The weights of the operating modes that can be drawn."""
        weights = {self.mode: 1.0} if isinstance(self.mode, str) else self.mode
        return {name: weight for name, weight in weights.items() if weight}

    @property
    def has_modes(self) -> bool:
        """Whether the plant can be at another operating point than the base case."""
        return list(self.modes) != ["base"]


class Summaries(Section):
    delay: value_types.SecondsByGroup
    spread: Spread
    lifetime: value_types.SecondsByGroup
    outage_probability: Probability
    outage_windows: Number = Field(ge=1, le=10_000)


class LinkReports(Section):
    when_down: Probability
    when_up: Probability
    delay: Duration
    spread: Spread
    lifetime: Duration


class Detectors(Section):
    delay: Number = Field(gt=0, le=34)  # an alert arrives before the next window closes
    lifetime: Duration
    repeat_windows: Count
    stale_windows: Count
    stale_windows_gas: Count
    stale_windows_product: Count
    deviation_score: Amount
    deviation_windows: Count
    deviation_floor: Amount


class ToolSettings(Section):
    median: Duration
    spread: Spread
    units: Amount
    # The rest describe the verdicts of a tool that the published sets lack. [results] describes those of trace_link.
    accuracy: Probability | None = None
    lifetime: Duration | None = None
    false_alarm: Probability | None = None  # if set, `accuracy` is only the chance of finding what is there

    @model_serializer(mode="wrap")
    def _only_what_is_set(self, dump: Any) -> Any:
        return {key: value for key, value in dump(self).items() if value is not None}


class Results(Section):
    trace_accuracy: Probability
    operator_accuracy: Probability
    trace_lifetime: Duration
    historian_lifetime: Duration
    field_check_lifetime: Duration
    operator_lifetime: Duration
    receipt_lifetime: Duration


class Executor(Section):
    latency: Duration
    citation_margin: Duration
    crews: Integer = Field(ge=0, le=1000)
    rate_limit: Integer = Field(ge=1, le=8)
    rate_window: Duration
    reminder: Duration
    tick: Number = Field(ge=10, le=604_800)


class Costs(Section):
    trip: Amount
    near_limit: Amount
    lost_production: Amount
    backup: Amount
    effort: Amount
    open_fault: Amount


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

    @field_validator("labels")
    @classmethod
    def _published_sampling_is_independent(cls, labels: Labels, info: ValidationInfo) -> Labels:
        published = info.data.get("numerics") == "published"
        return labels.model_copy(update={"sampling": "independent"}) if published else labels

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
        counted = "an episode's expected decisions" if self.decisions.whole_episode else "decisions.per_episode"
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
    def own_behaviour(self) -> tuple[str, str] | None:
        """The file and function of a user's behaviour policy, or None if playbooks play the episodes."""
        return value_types.split_follow_up(self.behaviour) if isinstance(self.behaviour, str) else None

    @property
    def behaviours(self) -> tuple[str, ...]:
        """The values that an episode's `mode` can take."""
        return (OWN_BEHAVIOUR,) if self.own_behaviour else tuple(self.behaviour)

    def without_folders(self) -> "Recipe":
        """Return the recipe without the folders of users' files, which change no result and may be private."""
        files = {key: value_types.split_follow_up(str(getattr(self, key))) for key in value_types.CODE_KEYS}
        # Windows paths split at either slash.
        return self.model_copy(
            update={key: f"{PureWindowsPath(own[0]).name}:{own[1]}" for key, own in files.items() if own}
        )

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
        return first_rows(*rows, self.decisions.asks_follow_up, self.executor.crews, self.plant.has_modes)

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
        """The most decisions in an episode or, if they come from the whole of it, a generous estimate of their mean."""
        settings = self.decisions
        if not settings.whole_episode:
            return settings.per_episode
        ticks = (self.incidents.onset[1] + self.incidents.duration) / self.executor.tick
        routine = ticks * (settings.chance_otherwise + settings.chance_if_repeated_alert)
        return math.ceil(routine + BUSY_WAKEUPS * (settings.chance_if_acting + settings.chance_if_new_alert))

    @property
    def most_replicates(self) -> int:
        """The most replicates that a decision can get."""
        return self.labels.most_replicates if self.labels.wanted_error else self.replicates

    @property
    def checkpoints(self) -> int:
        """The number of half hours in the horizon. A rollout records its costs at the end of each."""
        return self.horizon // CHECKPOINT_SECONDS
