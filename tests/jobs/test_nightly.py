"""A folder that gains a file each night, wherever its name sorts."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from mspp_dask import InputError

NIGHTS = "m", "a", "z", "c"


def add_file(name, suffix=".parquet", rows=40):
    """Each file has rows near those of the others, and a higher priority than earlier ones."""
    night = NIGHTS.index(name)
    random = np.random.default_rng(night)
    centres = np.random.default_rng(9).normal(size=(90, 4))[random.choice(90, rows)]
    frame = pd.DataFrame(centres + random.normal(0, 0.03, (rows, 4)), columns=list("wxyz"))
    frame = frame.assign(id=[f"{name}{k}" for k in range(rows)], text="<b>one</b> two", rank=night)
    Path("data").mkdir(exist_ok=True)
    if suffix == ".csv":
        frame.to_csv(f"data/{name}.csv", index=False)
    else:
        frame.to_parquet(f"data/{name}.parquet")
    return frame


@pytest.mark.parametrize(
    ("question", "suffix"),
    [("--top 30", ".parquet"), ("--threshold 0.1", ".csv"), ("--neighbors 2", ".parquet")],
)
def test_pairs_builds_on_the_last_night_and_gives_a_fresh_table(mspp, question, suffix):
    line = f"pairs data/*{suffix} --skip-columns rank {question}"
    for name in NIGHTS:
        add_file(name, suffix)
        log = mspp(f"{line} --state state -o all.csv").output
        assert ("searching the pairs with a new row" in log) == (name != "m")
        mspp(f"{line} --state other --new-only -o new.csv")
        mspp(f"{line} -o fresh.csv")
        assert Path("all.csv").read_text() == Path("fresh.csv").read_text()
        whole, file = pd.read_csv("all.csv"), name + suffix
        wanted = whole[(whole.file_i == file) | (whole.file_j == file)]
        pd.testing.assert_frame_equal(pd.read_csv("new.csv"), wanted.reset_index(drop=True))
    mspp(f"{line} --state other --new-only -o new.csv")
    assert pd.read_csv("new.csv").empty
    mspp(f"{line} --state other -o new.csv")
    assert Path("new.csv").read_text() == Path("fresh.csv").read_text()
    Path(f"data/a{suffix}").unlink()
    assert f"a{suffix} is gone" in mspp(f"{line} --state state -o all.csv").output


@pytest.mark.parametrize("chains", ["", "--chains"])
def test_a_row_that_was_kept_stays_kept(mspp, chains):
    line = f"dedup data --threshold 0.1 --priorities rank --state state {chains}"
    frames, kept = [], []
    for name in NIGHTS:
        frames.append(add_file(name))
        mspp(f"{line} --new-only --kept new.parquet -o new.csv")
        assert pd.read_csv("new.csv").name.tolist() == frames[-1].id.tolist()
        kept += pd.read_parquet("new.parquet").id.tolist()
    mspp(f"{line} --kept all.parquet -o all.csv")
    assert sorted(pd.read_parquet("all.parquet").id) == sorted(kept)
    table, values = pd.read_csv("all.csv"), pd.concat(frames).set_index("id")[list("wxyz")]
    assert table.name[table.kept_i].tolist() == table.kept_name.tolist()
    gaps = np.linalg.norm(
        values.loc[table.name].values - values.loc[table.kept_name].values, axis=1
    )
    np.testing.assert_allclose(table.score, gaps)
    assert set(table.kept_name) == set(kept) and (chains or gaps.max() <= 0.1)
    assert cdist(*[values.loc[kept]] * 2)[np.triu_indices(len(kept), 1)].min() > 0.1


def test_new_rows_wait_until_they_have_been_written(mspp, monkeypatch):
    line = "dedup data --threshold 0.1 --against test.parquet --state state --new-only -o new.csv"
    add_file("m")[:20].to_parquet("test.parquet")
    mspp(line)
    add_file("a")
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr("mspp_dask.jobs.execute.write_table", None)
        mspp(line)
    add_file("c")
    mspp(line)
    assert set(pd.read_csv("new.csv").file) == {"a.parquet", "c.parquet"}
    mspp(line.replace("--new-only", ""))
    mspp("dedup data --threshold 0.1 --against test.parquet -o fresh.csv")
    assert Path("new.csv").read_text() == Path("fresh.csv").read_text()
    with pytest.raises(InputError, match="Give state"):
        mspp("pairs data --new-only")


def test_a_file_that_grows_and_a_list_in_a_job(mspp):
    add_file("m", ".csv"), add_file("z", ".csv")
    job = "command: dedup\ninput: [data/m.csv, data/z.csv]\npriorities: rank\nstate: state\n"
    Path("job.yaml").write_text(job + "threshold: 0.1\nnew_only: true\noutput: new.csv\n")
    mspp("run job.yaml")
    with Path("data/m.csv").open("a") as file:
        file.write("5.5,5.5,5.5,5.5,late,words,0\n")
    mspp("run job.yaml")
    assert pd.read_csv("new.csv")[["i", "name", "row"]].values.tolist() == [[40, "late", 40]]
    assert json.loads(Path("new.csv.report.json").read_text())["points"] == 81


def test_a_shell_glob_after_an_option_is_not_more_input(mspp):
    add_file("m"), add_file("a")
    assert "Read 2 files" in mspp("pairs data/m.parquet data/a.parquet --top 1").output
    with pytest.raises(AssertionError, match="put quotes around a pattern"):
        mspp("dedup data/m.parquet --against data/a.parquet data/m.parquet")


def test_the_page_of_dedup_has_examples_down_to_the_threshold(mspp):
    add_file("m"), add_file("a")
    mspp("dedup data --threshold 0.1 --skip-columns rank --html page.html -o table.csv")
    page, scores = Path("page.html").read_text(), pd.read_csv("table.csv").query("~keep").score
    shown = list(map(float, re.findall(r"<th>([\d.]+)</th><td><b>dropped", page)))
    np.testing.assert_allclose([shown[0], shown[-1]], [scores.min(), scores.max()], rtol=1e-5)
    assert (
        "Groups by size" in page and "&lt;b&gt;one&lt;/b&gt; two" in page and "<b>one" not in page
    )


def test_dedup_decides_afresh_when_new_texts_change_the_weights(mspp):
    line = "dedup names.txt --text --metric cosine --threshold 0.6"
    names = ["acme trading ltd", "bolt trading ltd", "acme trading ltd."]
    for added in ([], [f"{k} trading ltd" for k in ("iron", "zinc", "wood", "jute")]):
        Path("names.txt").write_text("\n".join(names + added) + "\n")
        mspp(f"{line} --state state -o all.csv")
        mspp(f"{line} -o fresh.csv")
        assert Path("all.csv").read_text() == Path("fresh.csv").read_text()
    with pytest.raises(InputError, match="TF-IDF depends on all texts"):
        mspp(f"{line} --state other --new-only -o new.csv")
