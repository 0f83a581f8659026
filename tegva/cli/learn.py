"""The `tegva learn` command."""

from typing import Annotated

from cyclopts import Parameter

from tegva.cli.options import Repeated


def learn(
    dest: str,
    /,
    *,
    recipe: str = "stress",
    assignments: Annotated[Repeated, Parameter(name="--set")] = (),
    rounds: int | None = None,
    episodes: int | None = None,
    first_seed: int | None = None,
    kernel: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
) -> None:
    """Improve on the frugal playbook from tegva's own labels. `tegva play --load DEST` plays the result.

    Parameters
    ----------
    dest
        A new or empty folder, an s3:// address, or an earlier one to resume or to add rounds to.
    recipe
        natural, stress, attack, operations, modes or a recipe file.
    assignments
        KEY=VALUE, to change the recipe. May be repeated.
    rounds
        How often to label, fit and try. By default 2.
    episodes
        How many episodes are labelled in a round. By default 4,000, and 2,000 with attacks.
    first_seed
        The first seed to use. The default lies beyond the seeds of any build.
    kernel
        Simulate with the authors' temexd_mod.c, not the built-in model.
    workers
        How many processes simulate. By default, one for each core that may be used.
    ray
        Run on Ray: local, auto, or the HOST:PORT of a cluster's head.
    """
    from tegva.learning import running
    from tegva.recipe import parse_overrides

    policy = running.learn(
        dest,
        recipe,
        overrides=parse_overrides(assignments),
        rounds=running.ROUNDS if rounds is None else rounds,
        episodes=episodes,
        first_seed=running.FIRST_SEED if first_seed is None else first_seed,
        kernel=kernel,
        workers=workers,
        ray=ray,
        progress=True,
    )
    print(policy)
