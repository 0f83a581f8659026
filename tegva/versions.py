"""Results versions. A build keeps the rules of its own, so that it can be checked, resumed and grown for ever."""

from tegva.store.manifest import Plan

RESULTS_VERSION = 2  # rises whenever any bit of any result changes

# The version that each rule begins with.
EXACT_VERDICT_TIMES = 2
GUARDED_FOLLOW_UPS = 2

HOT_REACTOR = (
    "This build has numerics = euler, which is unstable in a hot reactor: above about 134 °C it misses or invents "
    "trips, in about 1 % of episodes. A new build with numerics = stable, the default, has that mended."
)


def notices_for(plan: Plan) -> list[str]:
    """What is wrong in a build that keeps earlier rules."""
    version = plan.results_version
    faults = []
    if version < EXACT_VERDICT_TIMES:
        faults.append("its posterior is wrong where a trace ends just after a repair, in the same step")
    if plan.follow_up_sha256 and version < GUARDED_FOLLOW_UPS:
        faults.append("its labels are wrong if its follow-up policy writes to the defender")
    notices = [
        f"This build keeps the rules of results version {version}, so {fault}. A new build has that mended."
        for fault in faults
    ]
    return notices + [HOT_REACTOR] * (plan.recipe["numerics"] == "euler")
