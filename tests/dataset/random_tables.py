"""Raw tables filled at random. They obey only the schema, so they reach corners that a simulation does not."""

import numpy as np

from tegva import vocabulary as v
from tegva.dataset import schema
from tegva.dataset.writing.index import index_episodes
from tegva.dataset.writing.jobs import plan_jobs
from tegva.store.manifest import MANIFEST, PLAN, FileRecord, Manifest, Plan
from tegva.store.parts import join_tables, select_seeds
from tegva.store.storage import open_storage
from tegva.vocabulary import PUBLISHED
from tegva.vocabulary.clock import CHECKPOINT_STEPS, seconds

ALERT, RECEIPT = v.SOURCES.index("alert"), v.SOURCES.index("receipt")


def table(dtype, size, **columns):
    rows = np.zeros(size, dtype)
    for name, values in columns.items():
        rows[name] = values
    return rows


def random_tables(recipe, items=400):
    return join_tables([_episode(seed, recipe, items) for seed in recipe.seeds])


def _episode(seed, recipe, items):
    random = np.random.default_rng(seed)
    cause = random.integers(1, 5)
    steps = np.sort(random.choice(np.arange(3000, 3400), random.integers(0, 7), replace=False))
    blocks = [_decision(random, seed, step, cause, recipe) for step in [*steps, 0]]
    tables = join_tables(blocks[:-1]) if len(steps) else {name: rows[:0] for name, rows in blocks[0].items()}
    return tables | {
        "episodes": table(schema.EPISODES, 1, seed=seed, cause=cause, ambiguous=cause <= 2, target=seed % 9 - 1),
        "items": _items(random, seed, steps, items if len(steps) else 0),
        "wakeups": table(
            schema.WAKEUPS,
            5,
            seed=seed,
            wakeup=range(5),
            reasons=random.integers(1, 16, 5),
            admissible=random.random((5, len(v.PUBLISHED.actions))) < np.array([[1], [0], [0.8], [0.8], [0.8]]),
        ),
        "arrivals": table(
            schema.ARRIVALS,
            6,
            seed=seed,
            source=[18, 19, 20, 21, 17, 13],
            detail=[40, *[-1] * 5],
            finding=[1, 0, 1, 4, 19, -1],
        ),
        "submissions": table(
            schema.SUBMISSIONS, len(steps), seed=seed, step=steps, action=seed % len(v.PUBLISHED.actions)
        ),
    }


def _items(random, seed, steps, size):
    source = random.choice(
        len(v.PUBLISHED.sources), size, p=np.array([10] * 6 + [0.01] * 12 + [25, 3, 1, 1, 10]) / 100.12
    )
    step = np.sort(random.integers(90, 180, size)) * 20
    arrival = seconds(step, np.where(source >= ALERT, 0, random.uniform(5, 60, size)))
    owned = (source == RECEIPT) & (len(steps) > 0)
    items = table(
        schema.ITEMS,
        size,
        seed=seed,
        item=np.arange(size) + 50,
        source=source,
        serial=np.arange(size),
        issued_step=step + np.where(owned, random.choice([0, 60], size), 0),
        submitted_step=np.where(owned, random.choice([*steps, 2000, 2000], size), -1),
        event_start=seconds(step, -36),
        event_time=seconds(step),
        arrival_time=arrival,
        valid_until=arrival + random.choice([240, 600, 3600], size),
        retracted_at=np.where(owned, arrival + random.uniform(1, 2000, size), np.inf),
    )
    for code in np.unique(source):
        keys = np.array(
            [column.partition("=")[0] if "=" in column else "" for column in PUBLISHED.payload_columns[code]]
        )
        count = np.count_nonzero(source == code)
        payload = np.where(keys == "", 100 + random.standard_cauchy((count, len(keys))), 0)
        for key in sorted(set(keys) - {""}):
            payload[np.arange(count), random.choice(np.flatnonzero(keys == key), count)] = 1
        items["payload"][source == code, : PUBLISHED.payload_dim[code]] = payload
    return items


def _decision(random, seed, step, cause, recipe):
    actions = np.union1d(random.choice(len(v.PUBLISHED.actions), random.integers(1, 20)), [v.WAIT])
    worlds = table(schema.WORLDS, 1 + (cause <= 2), seed=seed, step=step, cause=cause, weight=1, reached=True)
    if len(worlds) == 2:
        worlds["world"][1], worlds["cause"][1] = 1, 3 - cause
        worlds["excluded"][1], worlds["reached"][1] = random.random() < 0.3, random.random() < 0.9
        worlds["log_prior"] = np.log([14 / 27, 13 / 27])[worlds["cause"] - 1]
        worlds["log_likelihood"] = -random.exponential(size=2) * (random.random() < 0.8)
        joint = np.exp(worlds["log_prior"] + worlds["log_likelihood"]) * ~worlds["excluded"]
        worlds["weight"] = joint / joint.sum()
    return {
        "decisions": table(
            schema.DECISIONS,
            1,
            seed=seed,
            step=step,
            n_candidates=len(actions),
            baseline_investigate_first=-1,
            onset_applied=random.random() < 0.8,
            deadline_steps=random.choice([-1, 500]),
        ),
        "candidates": table(schema.CANDIDATES, len(actions), seed=seed, step=step, action=actions),
        "worlds": worlds,
        "rollouts": _rollouts(random, seed, step, worlds["reached"].sum(), actions, recipe),
    }


def _rollouts(random, seed, step, worlds, actions, recipe):
    world, action, replicate = np.indices((worlds, len(actions), recipe.replicates)).reshape(3, -1)
    size, horizon = len(world), recipe.checkpoints * CHECKPOINT_STEPS
    trip_code = random.choice([0, 0, 1, 7], size)
    steps = np.where(trip_code > 0, random.choice([2, 700, 1000, horizon], size), horizon)
    refused = (random.random(size) < 0.2) & (steps >= 3)
    completed = random.integers(4, horizon + 2000, size)
    growth = random.random((4, size, recipe.checkpoints)).cumsum(axis=2)
    return table(
        schema.rollout_dtype(recipe.checkpoints),
        size,
        seed=seed,
        step=step,
        world=world,
        action=actions[action],
        replicate=replicate,
        horizon_steps=horizon,
        steps=steps,
        trip_code=trip_code,
        first_rejected=np.where(refused, random.choice([0, 3], size), -1),
        first_started=np.where(~refused & (steps >= 3), 3, -1),
        first_completed=np.where(~refused & (completed <= steps), completed, -1),
        near_limit_steps=growth[0] * 500,
        lost_production_hours=growth[1],
        backup_steps=growth[2] * 900,
        resource_units=growth[3],
        resolved=random.random((size, recipe.checkpoints)) < 0.3,
        mitigated=random.random((size, recipe.checkpoints)) < 0.6,
    )


def derived_files(tables, recipe, part_size=8):
    files = {}
    for job in plan_jobs(index_episodes(tables), recipe):
        needed = {name: tables[name] for name in job.tables}
        starts = range(0, len(job.seeds), part_size)
        made = dict(job.render((select_seeds(needed, job.seeds[at : at + part_size]) for at in starts), recipe))
        assert sorted(made) == sorted(job.files)
        assert not made.keys() & files.keys()
        files |= made
    return files


def write_build(path, tables, recipe):
    """A finished build without episodes/."""
    plan = Plan(recipe.model_dump(mode="json"), 0, None, None, "settings", "canary", 8)
    files = derived_files(tables, recipe)
    manifest = Manifest(plan, "0" * 64, {}, {}, {name: FileRecord.of(data) for name, data in files.items()})
    for name, data in {PLAN: plan.to_bytes(), **files, MANIFEST: manifest.to_bytes()}.items():
        open_storage(path).write(name, data)
    return path
