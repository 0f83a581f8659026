"""The shape and limits of a recipe. The values and their meaning are in natural.toml."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from tegva.clock import CHECKPOINT_SECONDS

Probability = Annotated[float, Field(ge=0, le=1)]
Duration = Annotated[float, Field(gt=0, le=604_800)]
Spread = Annotated[float, Field(ge=0, le=3)]
Amount = Annotated[float, Field(ge=0, le=1e9)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Weights = dict[str, Amount]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Decisions(Section):
    per_episode: int = Field(ge=1, le=200)
    before_onset: int = Field(ge=0, le=200)
    exploration: Probability
    candidate_items: Count
    citation_items: Count


class Incidents(Section):
    onset: tuple[Duration, Duration]
    duration: Duration
    backup_missing: Probability
    background: Weights
    kind: Weights
    link: Weights
    module: Weights
    sensor_fault: Weights
    bias: tuple[Probability, Probability]
    drift: tuple[Probability, Probability]
    sensors: tuple[str, ...]
    disturbances: tuple[str, ...]


class Plant(Section):
    noise_scale: float = Field(ge=0, le=3)
    near_limit_share: Probability


class Summaries(Section):
    delay: dict[str, Duration]
    spread: Spread
    lifetime: dict[str, Duration]
    outage_probability: Probability
    outage_windows: float = Field(ge=1, le=10_000)


class LinkReports(Section):
    when_down: Probability
    when_up: Probability
    delay: Duration
    spread: Spread
    lifetime: Duration


class Detectors(Section):
    delay: float = Field(gt=0, le=34)  # an alert arrives before the next window closes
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
    rate_limit: int = Field(ge=1, le=8)
    rate_window: Duration
    reminder: Duration
    tick: float = Field(ge=10, le=604_800)


class Costs(Section):
    trip: Amount
    near_limit: Amount
    lost_production: Amount
    backup: Amount
    effort: Amount


class Recipe(Section):
    episodes: int = Field(ge=1, le=10_000_000)
    first_seed: int = Field(ge=0, le=2**40)
    replicates: int = Field(ge=1, le=1024)
    horizon: int = Field(ge=CHECKPOINT_SECONDS, le=172_800, multiple_of=CHECKPOINT_SECONDS)
    noise_seed: int = Field(ge=0, le=2**40)
    follow_up: str
    decisions: Decisions
    incidents: Incidents
    plant: Plant
    summaries: Summaries
    link_reports: LinkReports
    detectors: Detectors
    tools: dict[str, ToolSettings]
    results: Results
    executor: Executor
    costs: Costs

    @property
    def seeds(self) -> range:
        return range(self.first_seed, self.first_seed + self.episodes)

    @property
    def checkpoints(self) -> int:
        return self.horizon // CHECKPOINT_SECONDS
