import pytest

from pylsaspk import DataWarning, open_corpus


def test_data_warning_is_attributed_to_calling_code(tmp_path):
    (tmp_path / "a.txt").write_text("hello")
    (tmp_path / "b.pdf").touch()
    with pytest.warns(DataWarning) as records:
        assert open_corpus(tmp_path).ids == ["a"]
    assert [record.filename for record in records] == [__file__]
