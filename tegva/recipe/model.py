"""The shape and limits of a recipe. The values and their meaning are in natural.toml."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_serializer, model_validator

from tegva.clock import CHECKPOINT_SECONDS
from tegva.recipe import fields
from tegva.recipe.fields import Amount, Count, Duration, Integer, Number, Probability, Spread
from tegva.vocabulary import CAUSES, PUBLISHED, TOOLS, Vocabulary, first_rows

# Bounds on products of sizes. The first limits a decision's random draws, the second an episode's stored rollouts.
MAX_REPLICATE_HOURS = 3072
MAX_DECISION_REPLICATE_HOURS = 20_000


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Decisions(Section):
    per_episode: Integer = Field(ge=1, le=200)
    before_onset: Integer = Field(ge=0, le=200)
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


class Incidents(Section):
    onset: fields.OnsetRange
    duration: Number = Field(ge=60, le=172_800)
    backup_missing: Probability
    background: fields.BackgroundWeights
    kind: fields.KindWeights
    link: fields.LinkWeights
    module: fields.ModuleWeights
    sensor_fault: fields.SensorFaultWeights
    bias: fields.ShareRange
    drift: fields.ShareRange
    sensors: fields.Sensors
    disturbances: fields.Disturbances

    @model_validator(mode="after")
    def _a_disturbance_can_differ_from_the_background(self) -> Self:
        first, *others = set(self.disturbances)
        if not others and self.kind.get("disturbance") and self.background.get(first):
            raise ValueError(
                f"{first} is the only one of the disturbances and also a background, but an incident must differ "
                f"from its background. Add another disturbance, or give {first} no weight in incidents.background"
            )
        return self


class Plant(Section):
    noise_scale: Number = Field(ge=0, le=3)
    near_limit_share: Probability
    substeps: Integer = Field(ge=1, le=1000)


class Summaries(Section):
    delay: fields.SecondsByGroup
    spread: Spread
    lifetime: fields.SecondsByGroup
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
    # Of the verdicts of a tool that the published sets lack. Those of trace_link are under [results].
    accuracy: Probability | None = None
    lifetime: Duration | None = None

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


class Recipe(Section):
    episodes: Integer = Field(ge=1, le=10_000_000)
    first_seed: Integer = Field(ge=0, le=2**40)
    replicates: Integer = Field(ge=1, le=1024)
    horizon: Integer = Field(ge=CHECKPOINT_SECONDS, le=172_800, multiple_of=CHECKPOINT_SECONDS)
    noise_seed: Integer = Field(ge=0, le=2**40)
    follow_up: fields.FollowUp
    numerics: fields.Numerics
    decisions: Decisions
    incidents: Incidents
    plant: Plant
    summaries: Summaries
    link_reports: LinkReports
    detectors: Detectors
    tools: Annotated[dict[str, ToolSettings], fields.one_for_each("tool", PUBLISHED.tools, optional=TOOLS)]
    results: Results
    executor: Executor
    costs: Costs

    @model_validator(mode="after")
    def _rollouts_fit_in_memory(self) -> Self:
        hours = self.replicates * self.horizon / 3600
        for product, size, limit in (
            ("replicates", hours, MAX_REPLICATE_HOURS),
            ("decisions.per_episode * replicates", self.decisions.per_episode * hours, MAX_DECISION_REPLICATE_HOURS),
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
    def _tools_have_their_own_settings(self) -> Self:
        for name, settings in self.tools.items():
            if settings.model_dump().keys() != set(keys := fields.tool_keys(name)):
                raise ValueError(f"tools.{name} needs {', '.join(keys)}, and nothing else")
        return self

    @property
    def causes(self) -> tuple[str, ...]:
        """Those that exist in this world."""
        return tuple(name for name in CAUSES if name in PUBLISHED.causes or self.incidents.kind.get(name))

    @property
    def vocabulary(self) -> Vocabulary:
        """The rows up to the last that this world has, so later ones change nothing in its builds."""
        return first_rows(CAUSES.index(self.causes[-1]) + 1, max(map(TOOLS.index, self.tools)) + 1)

    @property
    def summed_clock(self) -> bool:
        return self.numerics == "published"

    @property
    def seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.episodes)

    @property
    def checkpoints(self) -> int:
        return self.horizon // CHECKPOINT_SECONDS
