import numpy as np

from tegva.vocabulary import ACTION_NAMES, Kind, Status, Wake
from tegva.world.defender.items import NO_CITATION

ALERTED = 2600
FIXED_TIMES = {"tools.switch_to_backup.spread": 0, "detectors.deviation_score": 1000}


def receipts(episode, submission):
    own = episode.of_kind(Kind.RECEIPT)
    return [(Status(item["finding"]), item["issued_step"]) for item in own[own["submission"] == submission]]


def alerted(stage, **options):
    episode = stage("sensor:recycle", settings=FIXED_TIMES, **options)
    episode.run_to(ALERTED)
    return episode


def wakeups(episode, last_step):
    found = []
    while reasons := episode.next_wakeup(last_step):
        found.append((episode.step, reasons))
    return found


def test_an_action_is_accepted_starts_and_completes(stage):
    episode = alerted(stage)
    assert episode.do("switch_to_backup(sensor:recycle)")
    woken = wakeups(episode, 5000)
    done = ALERTED + 3 + 34  # 5 s and 60 s, each rounded up to steps
    assert receipts(episode, 0) == [(Status.ACCEPTED, ALERTED), (Status.RUNNING, ALERTED + 3), (Status.SUCCEEDED, done)]
    _, running, succeeded = episode.of_kind(Kind.RECEIPT)
    assert (running["valid_until"], running["retracted_at"]) == (np.inf, succeeded["arrival_time"])
    assert [each for each in woken if each[1] != Wake.TICK] == [(done, Wake.ACTION_ENDED), (done + 2000, Wake.REMINDER)]
    assert [step for step, reasons in woken if reasons == Wake.TICK][:4] == [2667, 2834, 3000, 3167]
    assert episode.describe()["resource_units"] == 1


def test_the_policy_layer_refuses_at_once_and_wakes_a_step_later(stage):
    episode = alerted(stage)
    assert not episode.do("repair_link(sensor:recycle)", NO_CITATION)
    assert not episode.do("set_production(0.8)")
    assert episode.do("trace_link(sensor:recycle)", NO_CITATION)
    assert receipts(episode, 0) == receipts(episode, 1) == [(Status.REJECTED, ALERTED)]
    assert (episode.next_wakeup(), episode.step) == (Wake.ACTION_ENDED, ALERTED + 1)


def test_three_responses_on_a_target_block_it_for_half_an_hour(stage):
    episode = alerted(stage)
    for name in ("repair_link", "restore_primary", "repair_link"):  # one refused at its start counts too
        assert episode.do(f"{name}(sensor:recycle)")
    assert not episode.do("switch_to_backup(sensor:recycle)")
    assert episode.can("replace_io_module(source:recycle)")
    episode.run_to(ALERTED + 999)
    assert not episode.can("repair_link(sensor:recycle)")
    episode.run_to(ALERTED + 1000)
    assert episode.can("repair_link(sensor:recycle)")


def test_a_failed_precondition_is_refused_at_the_start_for_free(stage):
    episode = alerted(stage, backup=False)
    assert episode.do("switch_to_backup(sensor:recycle)")
    assert (episode.next_wakeup(), episode.step) == (Wake.ACTION_ENDED, ALERTED + 3)
    assert receipts(episode, 0) == [(Status.ACCEPTED, ALERTED), (Status.REJECTED, ALERTED + 3)]
    assert episode.describe()["resource_units"] == 0


def test_an_action_is_refused_if_its_target_or_a_cited_subject_changed_while_it_waited(stage):
    episode = alerted(stage)
    episode.do("switch_to_backup(sensor:recycle)")
    episode.run_to(ALERTED + 36)
    on_the_link = NO_CITATION._replace(subjects=1 << 4)
    on_another = NO_CITATION._replace(subjects=1 << 3)
    episode.do("repair_link(sensor:recycle)", on_another)
    episode.do("replace_io_module(source:recycle)", on_the_link)
    episode.do("replace_io_module(source:recycle)", on_another)
    episode.run_to(ALERTED + 37)
    episode.do("repair_link(sensor:recycle)", on_the_link)  # after the change
    episode.run_to(ALERTED + 41)
    last = [receipts(episode, submission)[-1][0] for submission in range(1, 5)]
    assert last == [Status.REJECTED, Status.REJECTED, Status.RUNNING, Status.RUNNING]


def test_ninety_eight_actions_can_ever_be_offered(stage):
    episode = stage("sensor:recycle")
    assert not episode.can("escalate(incident:1)")
    episode.run_to(ALERTED)
    offered = episode.describe()["admissible"].copy()
    for action, name in enumerate(ACTION_NAMES):
        if offered[action] and name.startswith(("switch", "set_production")):
            episode.do(name)
    episode.run_to(ALERTED + 100)
    assert np.sum(offered | episode.describe()["admissible"]) == 109 - 11


def test_buffers_grow_without_changing_the_draws(stage):
    quiet, busy = alerted(stage), alerted(stage)
    for _ in range(700):
        busy.do("verify_sensor(source:feeds)")
    for episode in (quiet, busy):
        episode.do("trace_link(sensor:recycle)")
        episode.run_to(9000)
    assert len(busy.of_kind(Kind.FIELD_CHECK)) == 700
    assert busy.of_kind(Kind.TRACE_LINK)["issued_step"] == quiet.of_kind(Kind.TRACE_LINK)["issued_step"]
    np.testing.assert_array_equal(busy.items["item"], np.arange(len(busy.items)))


def test_a_copy_runs_on_by_itself(stage):
    episode = alerted(stage)
    before = episode.copy()
    episode.do("switch_to_backup(sensor:recycle)")
    episode.run_to(4000)
    assert before.step == ALERTED
    before.do("switch_to_backup(sensor:recycle)")
    before.run_to(4000)
    assert before.items.tobytes() == episode.items.tobytes()
