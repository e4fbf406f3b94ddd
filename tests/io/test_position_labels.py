"""Positions in files that disagree on their decimal mark."""

import pytest

from mspp_dask import InputError, open_matrix
from mspp_dask.io.labels import label_positions


def positions(folder, with_commas, with_points):
    (folder / "a.csv").write_text(f"id;at;x\na;{with_commas};0,5\nb;7;1,5\n")
    (folder / "b.csv").write_text(f"id,at,x\nc,{with_points},0.5\nd,9,1.5\n")
    return label_positions([open_matrix(folder / "*.csv", labels=["at"])], "at").values.tolist()


def test_whole_numbers_need_no_mark(tmp_path):
    assert positions(tmp_path, "1130", "8") == [1130, 7, 8, 9]


@pytest.mark.parametrize("cells", [("1.130", "8"), ("8", "1.130")])
def test_a_mark_is_refused(tmp_path, cells):
    with pytest.raises(InputError, match="different decimal marks"):
        positions(tmp_path, *cells)
