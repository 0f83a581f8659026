import pytest

from tegva.playing.outcomes import BASELINES, SEER
from tegva.playing.scores import scores_of


def test_no_trips_in_eight_episodes_leave_room_for_some():
    measures = {"cost": 1.0, "trip_rate": False, "repaired_share": True}
    outcome = {"measures": measures, "terms": {}, "tools": {}, "unusable": []}
    found = scores_of({name: [outcome] * 8 for name in (*BASELINES, SEER)}, list(range(8)))
    own, difference = found["scores"][SEER], found["difference"][SEER]["frugal"]
    intervals = [
        (each["low"], each["high"]) for each in (own["trip_rate"], own["repaired_share"], difference["trip_rate"])
    ]
    assert intervals == [pytest.approx(each, abs=1e-4) for each in ((0, 0.3694), (0.6306, 1), (-0.3694, 0.3694))]
