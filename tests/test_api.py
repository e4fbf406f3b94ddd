"""Editors, type checkers and `help` see every public name, and every keyword with its type."""

import inspect
import re
import subprocess
import sys
from dataclasses import MISSING, fields
from pathlib import Path

import numpy as np
import pytest

import mspp_dask
from mspp_dask import sequences
from mspp_dask.jobs.commands import COMMANDS
from mspp_dask.jobs.options import JobOptions

PUBLIC = {name: getattr(each, name) for each in (mspp_dask, sequences) for name in each.__all__}
CLASSES = ("DropCorrelated", "PairKMeans", "SequenceIndex")
CALLABLES = {
    name: each for name, each in PUBLIC.items() if inspect.isfunction(each) or name in CLASSES
} | {name: getattr(mspp_dask.SequenceIndex, name) for name in ("search", "search_many", "pairs")}
APPLICATIONS = {name: each for name, each in PUBLIC.items() if hasattr(each, "application")}


@pytest.mark.parametrize("name", CALLABLES)
def test_help_explains_every_parameter(name):
    declared = inspect.signature(CALLABLES[name]).parameters.values()
    parameters = [each for each in declared if each.name != "self"]
    section = inspect.getdoc(CALLABLES[name]).partition("Parameters\n----------\n")[2]
    entries = re.findall(r"^(\w[\w, ]*)(?: : .+)?\n    \S", section.partition("\n\n")[0], re.M)
    assert all(each.kind != each.VAR_KEYWORD for each in parameters)
    assert all(each.annotation is not each.empty for each in parameters)
    assert sorted(", ".join(entries).split(", ")) == sorted(each.name for each in parameters)


@pytest.mark.parametrize("name", APPLICATIONS)
def test_a_signature_and_its_command_agree_with_the_settings(name):
    settings = APPLICATIONS[name].application.settings
    parameters = inspect.signature(APPLICATIONS[name]).parameters
    assert {name: (each.default, each.annotation) for name, each in parameters.items()} == {
        each.name: (inspect.Parameter.empty if each.default is MISSING else each.default, each.type)
        for each in fields(settings)
    }
    (command,) = (each for each in COMMANDS.values() if each.application.settings is settings)
    keywords = set(list(parameters)[1:]) - {"client", "progress"}
    of_jobs = {
        each.name for each in fields(JobOptions) if command.appends or each.name != "new_only"
    }
    assert set(command.fields) == {"input", *keywords, *of_jobs}


def test_an_unknown_keyword_is_refused_with_the_likeliest_one():
    with pytest.raises(mspp_dask.InputError, match="Did you mean 'threshold'"):
        mspp_dask.find_pairs([[0], [1]], treshold=1)
    with pytest.raises(mspp_dask.InputError, match="Did you mean 'columns'"):
        mspp_dask.open_matrix([[0], [1]], colums="a")


def test_importing_the_package_loads_nothing_heavy():
    program = "import sys, mspp_dask; dir(mspp_dask); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout
    assert "mspp_dask" in loaded.split()
    assert not {"numpy", "dask", "numba"} & set(loaded.split())


PROGRAM = f"""\
import mspp_dask as mspp
pairs: mspp.Pairs = mspp.find_pairs("a.csv", top=5, metric="cosine", header="no", progress=True)[:2]
recall: float | None = mspp.find_differential("a.csv", ["a", "b"], maf=0.1).report.recall
mspp.find_motifs(series=[1, 2, 3], window=2)
mspp.ingest("a.csv", "a.zarr", points="columns")
print({", ".join(f"mspp.{name}" for name in mspp_dask.__all__)})
mspp.find_pairs("a.csv", tops=5)  # call-arg
mspp.find_pairs("a.csv", top="five")  # arg-type
mspp.find_pairs(top=5)  # call-arg
mspp.find_duplicates("a.csv", neighbors=5)  # call-arg
mspp.find_clusters("a.csv", clusters=2.5)  # arg-type
mspp.open_matrix("a.csv", decimal=1)  # arg-type
mspp.similarity("a", "b", words="yes")  # arg-type
mspp.find_pears  # attr-defined
text: str = mspp.find_network("a.csv")  # assignment
"""


def test_mypy_accepts_right_calls_and_rejects_wrong_ones(tmp_path):
    root = Path(mspp_dask.__file__).parents[1]
    assert (root / "mspp_dask/py.typed").exists()
    (program := tmp_path / "program.py").write_text(PROGRAM)
    words = [sys.executable, "-m", "mypy", str(program)]
    said = subprocess.run(words, cwd=root, capture_output=True, text=True).stdout
    found = re.findall(r"program.py:(\d+): error: .*\[([\w-]+)\]$", said, re.M)
    lines = enumerate(PROGRAM.splitlines(), 1)
    assert found == [(str(k), line.partition("  # ")[2]) for k, line in lines if "#" in line], said


@pytest.mark.parametrize("function", ["find_pairs", "stream_pairs", "find_outliers"])
def test_progress_true_shows_a_bar(function, capsys):
    found = PUBLIC[function](np.eye(20), progress=True)
    assert list(found) if function == "stream_pairs" else len(found)
    out, err = capsys.readouterr()
    assert not out
    assert re.search(r"━+ (\d+)/\1", err)


def test_python_writes_the_side_files_of_a_command_but_not_over_its_input(tmp_path):
    np.savetxt(path := tmp_path / "a.csv", np.eye(5), delimiter=",")
    mspp_dask.find_clusters(path, clusters=2, centroids=tmp_path / "centroids.csv")
    assert (tmp_path / "centroids.csv").read_text().startswith("attribute,cluster_0,cluster_1\n")
    with pytest.raises(mspp_dask.InputError, match="also an input"):
        mspp_dask.find_clusters(path, clusters=2, centroids=path)


def test_a_search_of_sequences_shows_a_bar_and_what_it_left_out(capsys):
    found = mspp_dask.SequenceIndex(["one", None, "bone"]).pairs(progress=True)
    assert "━" in capsys.readouterr().err
    assert "Read 3 sequences" in repr(found)
    assert "Left out 1" in repr(found)
