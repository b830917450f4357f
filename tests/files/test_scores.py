import errno
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from pylsaspk import InputError
from pylsaspk.files.table_writer import write_scores
from pylsaspk.files.trials import read_scores

IDS = ["007", "NA", "=1+1", "'=1+1", "-x", "@y", "'z", "Ann Lee", 'a "b"', "a,b;c", "[red]$x$", "é"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["s", "s.gz", "s.csv", "s.tsv", "S.CSV.GZ", "s.parquet"])
def test_write_scores_round_trips_ids_and_scores(tmp_path, rng, name, dtype):
    scores = (rng.normal(size=len(IDS)) * 10.0 ** rng.integers(-20, 20, len(IDS))).astype(dtype)
    scores[:3] = -np.inf, np.nan, 1
    table = pl.DataFrame({"model": IDS, "test": IDS[::-1], "score": scores})
    write_scores(tmp_path / name, table.iter_slices(5))
    result = pl.concat(read_scores(tmp_path / name))
    assert result.drop("score").equals(table.drop("score"))
    np.testing.assert_array_equal(result["score"].to_numpy().astype(dtype), scores)


@pytest.mark.parametrize("id_", ["Ann\n=1+1", "Ann\rBo", " =1+1", "Ann\u00a0", "\ufeffAnn", ""])
@pytest.mark.parametrize("name", ["s", "s.csv"])
def test_write_scores_rejects_id_that_cannot_be_read_back(tmp_path, name, id_):
    with pytest.raises(InputError, match="cannot be written as text"):
        write_scores(tmp_path / name, [pl.DataFrame({"model": [id_], "test": "b", "score": 0.5})])
    assert not list(tmp_path.iterdir())


def test_write_scores_escapes_formulas_only_in_tables(tmp_path):
    table = pl.DataFrame({"model": ["=1+1"], "test": ["b"], "score": [-0.5]})
    write_scores(tmp_path / "s.csv", [table])
    write_scores(tmp_path / "s.txt", [table])
    assert (tmp_path / "s.csv").read_text() == "model,test,score\n'=1+1,b,-0.5\n"
    assert (tmp_path / "s.txt").read_text() == "=1+1 b -0.5\n"


@pytest.mark.parametrize("name", ["s", "s.parquet"])
def test_interrupted_write_keeps_previous_file(tmp_path, name):
    def iter_blocks():
        yield pl.DataFrame({"model": ["a"], "test": ["b"], "score": [0.5]})
        raise KeyboardInterrupt

    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyboardInterrupt):
        write_scores(tmp_path / name, iter_blocks())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("name", ["s", "s.gz", "s.parquet"])
def test_full_disk_raises_enospc(tmp_path, name):
    (tmp_path / name).symlink_to("/dev/full")
    with pytest.raises(OSError, match="No space") as caught:
        write_scores(tmp_path / name, [pl.DataFrame({"model": "a", "test": "b", "score": 0.5})])
    assert caught.value.errno == errno.ENOSPC


def test_read_scores_reads_score_and_label_beside_another_column(tmp_path):
    (tmp_path / "s.csv").write_text("score,label,duration\n0.5,target,3.2\n0.25,nontarget,4.0\n")
    assert pl.concat(read_scores(tmp_path / "s.csv"))["score"].to_list() == [0.5, 0.25]
