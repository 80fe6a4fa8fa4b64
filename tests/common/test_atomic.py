import pytest

from tercel.common.atomic import replacing


@pytest.mark.parametrize("durably", [False, True])
def test_a_file_changes_only_once_its_draft_is_whole(tmp_path, durably):
    def write(text, then=lambda: None):
        with replacing(path, tmp_path / "draft", durably=durably) as draft:
            draft.write_text(text)
            assert path.read_text() == "old"
            then()

    (path := tmp_path / "a").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write("half", lambda: 1 / 0)
    assert list(tmp_path.iterdir()) == [path]
    write("new")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("new", [path])
