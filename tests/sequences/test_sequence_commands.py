import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from mspp_dask import InputError
from mspp_dask.cli.parser import mspp


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lines.txt").write_text("the fox ran\n\nA Fox\nfox\n")
    Path("genes.fa").write_text(">g1 first\nAAAC\nCCGG\n>g2\nTTTTTT\n")
    Path("reads.fq").write_text("@r1\nGGGTT\n+\nIIIII\n")


def run(*arguments):
    result = CliRunner().invoke(mspp, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.splitlines()


def test_score_takes_text_or_files():
    assert run("seq", "score", "ABC", "AXBC") == ["score", "0.5"]
    assert run("seq", "score", "ABC", "AXBC", "--symmetric") == ["score", "0.375"]
    assert run("seq", "score", "lines.txt", "my lines.txt", "--literal") == ["score", "1"]
    assert run("seq", "score", "see", "see ftp://a or b") == ["score", "1"]
    assert run("seq", "score", "ran\n\nA", "lines.txt")[-1].endswith(',"lines.txt"')
    assert run("seq", "score", "reads.fq", "genes.fa", "--both-strands")[:2] == [
        "i,j,score,name_i,name_j",
        "0,0,1,r1,g1",
    ]


def test_arguments_typed_under_an_ascii_locale():
    typed = "é".encode().decode("ascii", "surrogateescape")
    assert run("seq", "score", typed, "café") == ["score", "1"]
    with pytest.raises(InputError, match="not UTF-8"):
        run("seq", "score", typed[0], "café")


def test_score_explains_itself():
    assert run("seq", "score", "ABC", "AB BC", "--spans") == [
        "query_start,text_start,length,share,match",
        "0,0,2,0.4,AB",
        "1,3,2,0.3,BC",
    ]


def test_search_for_one_query_or_a_file_of_them():
    assert run("seq", "search", "lines.txt", "--query", "fox", "--threshold", "1") == [
        "i,j,score,name_i,name_j",
        "0,0,1,fox,the fox ran",
        "0,3,1,fox,fox",
    ]
    found = run("seq", "search", "genes.fa", "--queries", "reads.fq", "--both-strands")
    assert found[1:] == ["0,0,1,r1,g1"]


def test_search_a_column_for_the_lines_of_a_file():
    Path("firms.csv").write_text("id,name\nf1,Acme Ltd\nf2,Fox and Sons\n")
    Path("wanted.txt").write_text("Sons\n")
    options = "--column", "name", "--name-column", "id"
    assert run("seq", "search", "firms.csv", "--queries", "wanted.txt", *options)[1:] == [
        "0,1,1,Sons,f2"
    ]


def test_unseen_spaces_are_pointed_out_and_tidied_on_request():
    Path("firms.csv").write_text("id,name\n1,Fox Ltd \n2, \n3,Fox\xa0Ltd\n4,Hen Ltd\n", "utf-8")
    pairs = "seq", "pairs", "firms.csv", "--column", "name", "--threshold", "1"
    plain, tidied = (CliRunner().invoke(mspp, [*pairs, *more]) for more in ([], ["--tidy-spaces"]))
    assert "2 of the sequences" in plain.stderr
    assert len(plain.stdout.splitlines()) == 1
    assert "--tidy-spaces" not in tidied.stderr
    assert [line[:5] for line in tidied.stdout.splitlines()[1:]] == ["0,2,1", "2,0,1"]


def test_search_binary_files():
    Path("blobs").mkdir()
    Path("blobs/a").write_bytes(b"\xff\0")
    Path("blobs/b").write_bytes(b"\xfe\xffPK\0")
    Path("part").write_bytes(b"\xfe\xff")
    search = "seq", "search", "blobs", "--format", "binary"
    assert run(*search, "--queries", "part")[1:] == ["0,1,1,part,b"]
    assert run(*search, "--query", "PK")[1:] == ["0,1,1,PK,b"]


def test_a_saved_index_keeps_its_names_and_options():
    run("seq", "index", "lines.txt", "lines.seqindex", "--ignore-case")
    assert run("seq", "search", "lines.seqindex", "--query", "a fOX")[1:] == ["0,2,1,a fOX,A Fox"]
    with pytest.raises(InputError, match="without words"):
        run("seq", "pairs", "lines.seqindex", "--words")


def test_pairs_as_a_job_on_a_cluster(client):
    address = client.scheduler.address
    Path("job.yaml").write_text(
        f"command: seq pairs\ninput: lines.txt\noutput: pairs.csv\ntop: 1\nscheduler: {address}\n"
        "html: pairs.html\nstate: state\n"
    )
    run("run", "job.yaml")
    assert Path("pairs.csv").read_text() == "i,j,score,name_i,name_j\n3,0,1,fox,the fox ran\n"
    (report,) = Path().glob("pairs*.json")
    assert "Found 1 pair" in json.loads(report.read_text())["summary"]
    assert "the fox ran" in Path("pairs.html").read_text()


def test_a_job_scores_the_files_beside_it():
    Path("jobs").mkdir()
    Path("jobs/draft").write_text("fox")
    Path("jobs/score.yaml").write_text("command: seq score\nquery: draft\ntext: ~the fox ran\n")
    assert run("run", "jobs/score.yaml")[1] == "0,0,1,draft,~the fox ran"


def test_a_dry_run_reads_the_input():
    assert ["sequences:", "4"] in [
        line.split() for line in run("seq", "pairs", "lines.txt", "--dry-run")
    ]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("score genes.fa typo.fa", "no file typo.fa"),
        ("score a b --spans --cube-root", "plain score"),
        ("score a lines.txt --state state", "Drop state"),
        ("search lines.txt", "--query TEXT"),
        ("search typo.txt --query a", "There is no"),
        ("pairs lines.txt --both-strands", "no base"),
        ("index lines.txt lines.idx", "seqindex"),
    ],
)
def test_bad_usage_names_the_cure(arguments, cause):
    with pytest.raises(InputError, match=cause):
        run("seq", *arguments.split())


def test_soft_masked_bases_match_whatever_their_case():
    Path("masked.fa").write_text(">m1\nAAacccGG\n>m2\naaaCCCGG\n")
    Path("upper.txt").write_text("AAACCCGG\n")
    run("seq", "index", "upper.txt", "upper.seqindex")
    run("seq", "index", "masked.fa", "masked.seqindex")
    for arguments in [
        ("score", "masked.fa", "AAACCCGG"),
        ("pairs", "masked.fa"),
        ("search", "genes.fa", "--query", "aaacccgg"),
        ("search", "masked.seqindex", "--query", "AAACCCGG"),
        ("search", "upper.txt", "--queries", "masked.fa"),
        ("search", "upper.seqindex", "--queries", "masked.fa"),
    ]:
        assert {row.split(",")[2] for row in run("seq", *arguments)[1:]} == {"1"}, arguments
