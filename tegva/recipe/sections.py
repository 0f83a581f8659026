"""The tables of a recipe, with the limits of each value. natural.toml explains what each key means."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, model_serializer, model_validator

from tegva.recipe import value_types
from tegva.recipe.value_types import Amount, Count, Duration, Integer, Number, Probability, Spread
from tegva.vocabulary.clock import STEP_SECONDS, WARM_UP_STEPS, WINDOW_STEPS

MAX_REPLICATES = 1024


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
    observer: bool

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
