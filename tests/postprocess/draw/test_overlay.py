import itertools

import numpy as np
import pytest
from PIL import ImageFont

import tercel
from tercel.postprocess.draw.detections import class_colour
from tercel.postprocess.draw.font import Font


def drawn(label="cat", box=(100, 100, 300, 200), size=(640, 360), **keywords):
    image = np.zeros((size[1], size[0], 3), np.uint8)
    return tercel.draw(image, tercel.Detections([box], [0.9], [2], [label]), **keywords)


def extent(mask):
    rows, columns = np.nonzero(mask)
    return [columns.min(), rows.min(), columns.max(), rows.max()]


def test_the_box_is_drawn_where_it_is_on_a_copy():
    image = np.zeros((360, 640, 3), np.uint8)
    picture = tercel.draw(image, tercel.Detections([[100, 100, 300, 200]], [0.9], [2]))
    assert not image.any()
    assert extent(picture[100:].any(axis=2)) == [99, 0, 301, 101]
    assert tuple(picture[150, 100]) == class_colour(2)
    assert not picture[110:190, 110:290].any()
    assert picture[:100].any()


def test_nothing_found_changes_nothing():
    assert not tercel.draw(np.zeros((8, 8, 3), np.uint8), tercel.Detections()).any()


def test_lines_and_text_grow_with_the_frame():
    def sizes(scale):
        picture = drawn(box=np.array([100, 100, 300, 200]) * scale, size=(640 * scale, 360 * scale))
        marked = picture.any(axis=2)
        return np.array([marked[150 * scale].sum(), 100 * scale - extent(marked)[1]])

    assert (sizes(6) >= 4 * sizes(1)).all()


@pytest.mark.parametrize("box", [(0, 0, 9, 9), (630, 0, 640, 9), (-1e9, -1e9, 1e9, 1e9)])
def test_the_whole_label_stays_in_view(box):
    def lettering(picture):
        return (picture.any(axis=2) & (picture != class_colour(2)).any(axis=2)).sum()

    assert lettering(drawn(box=box)) == lettering(drawn()) > 50


def test_labels_of_neighbours_do_not_cover_each_other():
    boxes = [[100, 100, 200, 200], [110, 100, 210, 200]]
    image = np.zeros((360, 640, 3), np.uint8)
    picture = tercel.draw(image, tercel.Detections(boxes, [0.9, 0.8], [0, 1], ["person"] * 2))
    assert (picture[102:113, 112:150] == class_colour(1)).all(axis=2).mean() > 0.4


def test_key_points_and_track_ids_are_drawn():
    image = np.zeros((360, 640, 3), np.uint8)
    fields = [[100, 100, 300, 200]], [0.9], [2], ["cat"]
    with_points = tercel.draw(image, tercel.Detections(*fields, [[[200, 150], [1e20, -5]]]))
    assert tuple(with_points[150, 200]) == class_colour(2)
    assert (tercel.draw(image, tercel.Detections(*fields, track_ids=[7])) != drawn()).any()
    assert (tercel.draw(image, tercel.Detections(*fields, track_ids=[-1])) == drawn()).all()


def test_common_classes_have_clearly_different_colours():
    for a, b in itertools.combinations(range(8), 2):
        assert np.abs(np.subtract(class_colour(a), class_colour(b))).max() > 60
    assert len({class_colour(class_id) for class_id in range(90)}) == 90


def test_latin_and_cyrillic_need_no_font(caplog):
    font = Font(None)
    assert font._spell("żółć straße кошка їжак") == "żółć straße кошка їжак"
    assert font._spell("ngựa") in ("ngựa", "ngua")
    assert (drawn("кот") != drawn("ток")).any()
    assert not caplog.messages


def test_missing_letters_are_reported_once(caplog):
    font = Font(None)  # some builds of OpenCV have Chinese letters, but none has Amharic
    assert [font._spell(label) for label in ("ድ", "ው", "a\udcff\nb")] == ["?", "?", "a  b"]
    assert ["--font" in message for message in caplog.messages] == [True]


def test_a_font_file_is_used(tmp_path):
    path = tmp_path / "шрифт.ttf"
    path.write_bytes(ImageFont.load_default(12).font_bytes)
    assert (drawn(font=path) != drawn()).any()


@pytest.mark.parametrize("content", [None, b"", b"not a font"])
def test_a_bad_font_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "a.ttf").write_bytes(content)
    with pytest.raises(tercel.TercelError, match=r"a\.ttf"):
        drawn(font=tmp_path / "a.ttf")


def test_something_other_than_detections_is_refused():
    with pytest.raises(tercel.TercelError, match="not NoneType"):
        tercel.draw(np.zeros((8, 8, 3), np.uint8), None)
