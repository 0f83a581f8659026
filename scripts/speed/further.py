"""The sections of benchmark.py that run only when they are named."""

from collections.abc import Callable
from itertools import product

from commands import ALL_THREADS, Version
from rounds import HERE, Bench, per_rollout

from tegva.kernel import fetch_kernel

FRESH_SEED = 2_000_000


def published(bench: Bench) -> None:
    per_rollout(bench, "Build with the published numerics", 48, "--set", "numerics=published")


def attack(bench: Bench) -> None:
    per_rollout(bench, "Build of the attack recipe", 48, "--recipe", "attack")


def kernel(bench: Bench) -> None:
    per_rollout(bench, "Build with --kernel", 16, "--kernel", fetch_kernel())


def play(bench: Bench) -> None:
    if not (saved := bench.release.folder / "rules").exists():
        bench.release.tegva("evaluate", bench.stress_set(bench.release), "--save", saved)

    def command(*options: object) -> Callable[[Version], float]:
        for version in (bench.release, bench.today):
            version.tegva("play", "stress", *options, "--episodes", 1)  # It compiles what it needs.
        return lambda version: version.tegva("play", "stress", *options).cpu

    def playbook(version: Version) -> float:
        return 1e3 * version.python(HERE / "played_policy.py", "act_first", 128).report["seconds"] / 128

    # The command also plays its four baselines.
    bench.compare("The whole of tegva play with a playbook", "s", command("--rule", "act_first"))
    bench.compare("The playbook's part of it", "ms an episode", playbook)
    boosted = command("--rule", "gbm_belief_trained", "--load", saved)
    bench.compare("The whole of tegva play with a boosted rule", "s", boosted)
    own = command("--rule", "act_first", "--policy", f"{HERE / 'played_policy.py'}:hesitant")
    bench.compare("The whole of tegva play with a function of a view", "s", own)


def evaluate(bench: Bench) -> None:
    stress = bench.stress_set(bench.release)
    bench.after_one_run("Evaluate on one thread", "s", lambda version: version.tegva("evaluate", stress).cpu)
    bench.compare(
        "Evaluate on all cores, by the wall clock",
        "s",
        lambda version: version.tegva("evaluate", stress, **ALL_THREADS).wall,
    )


def many_decisions(bench: Bench) -> None:
    """Time three more episodes, which leaves start-up out. The check simulates each again, which is the worst case."""

    def cost(version: Version) -> float:
        builds, checks = [], []
        for episodes in (1, 4):
            builds.append(version.build("--episodes", episodes, "--set", "decisions.per_episode=200").cpu)
            checks.append(version.tegva("check", version.folder / "timed").cpu)
        return (checks[1] - checks[0]) / (builds[1] - builds[0])

    bench.compare("Check with up to 200 decisions an episode", "times the build", cost)


def scale(bench: Bench) -> None:
    bench.today.tegva("evaluate", bench.stress_set(bench.release))  # It compiles what it needs.
    for episodes in (1000, 10_000):
        run = bench.today.build("--first-seed", FRESH_SEED, "--workers", 2, "--episodes", episodes, name="large")
        print(
            f"{episodes:,} episodes: {1e3 * run.cpu / episodes:.0f} CPU ms each; at most {run.peak_bytes / 1e9:.2f} GB"
        )
    run = bench.today.tegva("evaluate", bench.today.folder / "large")
    print(f"Evaluate on them: {run.cpu:.0f} s, {run.peak_bytes / 1e9:.2f} GB")


def sweep(bench: Bench) -> None:
    grid = {"results.trace_accuracy": ("0.6", "0.8", "0.97"), "tools.trace_link.median": ("120", "240")}
    varied = [f"--vary={key}={','.join(values)}" for key, values in grid.items()]
    swept = bench.today.build("--episodes", 200, *varied, verb="sweep")
    plain = [
        bench.today.build("--episodes", 200, *(f"--set={key}={value}" for key, value in zip(grid, cell, strict=True)))
        for cell in product(*grid.values())
    ]
    same = [cell["content_hash"] for cell in swept.report["cells"]] == [each.report["content_hash"] for each in plain]
    print(f"Six cells against six builds: {swept.cpu / sum(each.cpu for each in plain):.2f}; same content: {same}")


SECTIONS = (published, attack, kernel, play, evaluate, many_decisions, scale, sweep)
