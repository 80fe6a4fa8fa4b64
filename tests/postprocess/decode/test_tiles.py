import numpy as np
import pytest

from tercel.postprocess.decode.merge import merge_views
from tercel.preprocess.tensor.tiles import tile_regions
from tests.support.tracks import candidates

WHOLE, LEFT, RIGHT = (0, 0, 200, 100), (0, 0, 120, 100), (80, 0, 200, 100)


@pytest.mark.parametrize("frame", [(1280, 720), (3840, 2160), (721, 1279), (5000, 90), (480, 300)])
def test_tiles_overlap_cover_the_frame_and_stay_few(frame):
    regions = tile_regions(frame, (416, 416))
    assert 1 < len(regions) <= 16
    for axis, whole in enumerate(frame):
        spans = sorted({(region[axis], region[axis + 2]) for region in regions})
        assert (spans[0][0], spans[-1][1]) == (0, whole)
        for (start, stop), (following, _) in zip(spans, spans[1:], strict=False):  # noqa: RUF007
            assert stop - following >= 0.24 * (stop - start)


def test_a_small_frame_needs_no_tiles():
    assert tile_regions((440, 300), (416, 416)) == []


def merged(*views):
    def view(rows):
        table = np.array(rows, float).reshape(-1, 6)
        return candidates(table[:, :4], table[:, 4], table[:, 5].astype(int))

    found = merge_views(
        [(region, view(rows)) for region, rows in views], (200, 100), per_class=True
    )
    return [[*box, score] for box, score in zip(found.boxes.tolist(), found.scores, strict=True)]


def test_an_object_seen_twice_is_reported_once():
    views = (LEFT, [[90, 10, 110, 30, 0.6, 0]]), (RIGHT, [[91, 10, 110, 31, 0.8, 0]])
    assert merged((WHOLE, []), *views) == [[91, 10, 110, 31, 0.8]]


def test_a_piece_cut_off_by_a_tile_gives_way_to_the_whole_object():
    views = (LEFT, [[100, 10, 120, 50, 0.9, 0]]), (RIGHT, [[100, 10, 170, 50, 0.7, 0]])
    assert merged(*views) == [[100, 10, 170, 50, 0.7]]


def test_a_small_object_in_front_of_a_large_one_is_kept():
    views = (WHOLE, [[20, 0, 110, 100, 0.9, 0]]), (LEFT, [[40, 40, 50, 60, 0.5, 0]])
    assert len(merged(*views)) == 2


def test_other_classes_and_neighbours_in_one_view_are_kept():
    crowd = [[10, 10, 50, 50, 0.9, 0], [18, 10, 58, 50, 0.8, 0]]
    assert len(merged((WHOLE, crowd), (LEFT, [[10, 10, 50, 50, 0.7, 1]]))) == 3
