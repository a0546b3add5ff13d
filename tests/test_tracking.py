import numpy as np

from motionprint.pipeline.pose.tracking import assign_slots

BODY = np.random.default_rng(0).uniform((-20, -50), (20, 50), (17, 2))


def person(x, size=1.0, y=100):
    return np.column_stack([BODY * size + (x, y), np.full(17, 0.9)])


def rows(*people_by_row):
    return [np.array(people, np.float32).reshape(-1, 17, 3) for people in people_by_row]


def places(points):
    """Each slot's x by row, or -1 where it is empty."""
    x = points[..., 0].mean(axis=-1) - BODY[:, 0].mean()
    return np.where(points[..., 2].any(axis=-1), x.round(), -1).T.tolist()


def test_people_keep_their_slots_while_they_cross_and_whatever_the_detection_order():
    steps = range(0, 200, 20)
    pairs = [[person(x), person(190 - x, y=104)][:: 1 if x % 40 else -1] for x in steps]
    points, tracks = assign_slots(rows(*pairs), 2)
    assert sorted(places(points)) == [list(steps), [190 - x for x in steps]]
    assert (tracks == tracks[0]).all()


def test_a_hidden_person_keeps_their_place_in_time_and_their_slot():
    points, tracks = assign_slots(rows([person(10)], [], [person(400)], [person(14)]), 2)
    assert places(points) == [[10, -1, -1, 14], [-1, -1, 400, -1]]
    assert tracks[:, 0].tolist() == [0, -1, -1, 0]


def test_the_main_people_get_the_slots():
    crowd = [person(500, 0.3), person(100), person(300, 0.8)]
    points, _ = assign_slots(rows(crowd, crowd), 2)
    np.testing.assert_allclose(points[0], rows(crowd[1:])[0])


def test_a_cut_ends_a_track_but_not_the_slot():
    points, tracks = assign_slots(rows(*[[person(x)] for x in (10, 12, 30, 32)]), 2, cuts={2})
    assert places(points)[0] == [10, 12, 30, 32]
    assert tracks[0, 0] == tracks[1, 0] != tracks[2, 0] == tracks[3, 0]


def test_given_identities_overrule_distance():
    detections = rows([person(10), person(300)], [person(10), person(300)])
    points, _ = assign_slots(detections, 2, identities=[[1, 2], [2, 1]])
    assert sorted(places(points)) == [[10, 300], [300, 10]]


def test_somebody_detected_twice_is_one_person():
    twice = [person(10), person(12)]
    detections = rows([person(10)], twice, twice, [person(12)], [person(12)])
    assert (assign_slots(detections, 2)[1][:, 1] >= 0).any()
    points, tracks = assign_slots(detections, 2, merge_doubles=True)
    assert tracks.T.tolist() == [[0] * 5, [-1] * 5]
    assert set(places(points)[0]) <= {10, 12}


def test_people_who_pass_each_other_are_not_doubles():
    pairs = [[person(x), person(180 - x, y=102)] for x in range(0, 200, 10)]
    _, tracks = assign_slots(rows(*pairs), 2, merge_doubles=True)
    assert (tracks >= 0).all()


def test_nobody():
    points, tracks = assign_slots(rows([], []), 2)
    assert points.shape == (2, 2, 17, 3)
    assert not points.any()
    assert (tracks == -1).all()
