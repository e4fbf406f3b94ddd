"""Tables that could be read as the wrong numbers, or lose a row, without any error."""

import datetime
import gzip
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mspp_dask as mspp
from mspp_dask import InputError, open_matrix
from mspp_dask.io.inputs import read_text_column
from mspp_dask.sequences import read_sequences

NAN = np.nan


@pytest.fixture(params=["csv", "tsv", "xlsx"])
def saved(request, tmp_path):
    def save(frame):
        path = tmp_path / f"table.{request.param}"
        if request.param == "xlsx":
            frame.to_excel(path, index=False)
        else:
            frame.to_csv(path, index=False, sep="," if request.param == "csv" else "\t")
        return path

    return save


@pytest.mark.parametrize("write", [lambda row: str(row.tolist()), str], ids=["list", "numpy"])
def test_vectors_as_text_are_the_values(write, saved):
    vectors = np.random.default_rng(0).normal(size=(40, 24)).round(4)
    frame = pd.DataFrame({"label": np.arange(40) % 2, "n_tokens": np.arange(40) % 9 + 5})

    matrix = open_matrix(saved(frame.assign(embedding=list(map(write, vectors)))))

    assert_array_equal(matrix.values, vectors)


def test_vectors_without_a_header_keep_their_first_row(text_file):
    path = text_file("a\t[0.5, 1, 2]\n#b\t[3, 4.5, 5]\nc\t[6, 7, 8.5]\n", "table.txt")

    assert open_matrix(path).values.tolist() == [[0.5, 1, 2], [3, 4.5, 5], [6, 7, 8.5]]


@pytest.mark.parametrize("heading", ["idx", "uid", "docId", "whatever"])
def test_a_counter_is_a_label(heading, values, saved):
    frame = pd.DataFrame(values.round(6)).add_prefix("e")
    frame.insert(0, heading, range(100))

    assert_array_equal(open_matrix(saved(frame)).values, values.round(6))


@pytest.mark.parametrize("name", ["total", "Totals:", "Grand Total"])
def test_a_last_row_named_total_is_left_out_only_if_it_is_the_sum(name, values, saved):
    def read(last):
        frame = pd.DataFrame(np.vstack([values, last]).round(5)).add_prefix("e")
        return open_matrix(saved(frame.assign(word=[*map("w{}".format, range(100)), name])))

    assert read(values.sum(axis=0)).shape == (100, 12)
    assert read(values[0] / 2).names[-1] == name


def test_a_total_is_checked_against_all_rows_of_a_large_table(tmp_path):
    counts = np.random.default_rng(0).integers(0, 1000, (400_000, 2))
    body = "word,a,b\n" + "".join(f"w{k},{a},{b}\n" for k, (a, b) in enumerate(counts.tolist()))
    a, b = counts.sum(axis=0)
    for excess, rows in (0, 400_000), (1, 400_001):
        (path := tmp_path / "counts.csv").write_text(f"{body}total,{a + excess},{b}\n")

        matrix = open_matrix(path)

        assert matrix.shape[0] == len(matrix.names) == rows
        assert list(matrix.names[np.array([399_999, 0])]) == ["w399999", "w0"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,a,b\nx,1,2\n# of visits,3,4\ny,5,7\n", "line 3 may be a comment or a point"),
        ("name,0.3,-0.1,0.2\nthe,0.1,0.5,0.2\nof,0.7,0.1,0.3\n", "line 1.*--header"),
        ("a,b\n" + "1.5,n.d.\n" * 9000 + "2.5,0.25\n", "line 2, column 2.*--missing-values"),
        ("a,b\n1700000000000000001,1.5\n1700000000000000100,1.5\n", "1700000000000000001"),
        ("a,b\n" + "1,1.5\n" * 20_000 + "-9007199254740993,2\n", "line 20002, column 1"),
        ("#1.2\n3\t1\nName\tDescription\ts\ng\tx\t1\nh\ty\t2\n", "2 rows.*declares 3"),
        ("#1.2\n2\t2\nName\tDescription\ts\ng\tx\t1\nh\ty\t2\n", "1 samples.*declares 2"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 .5\n2 2 .5\n", r"\.mtx"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_would_be_misread_is_refused(content, message, text_file):
    with pytest.raises(InputError, match=message):
        open_matrix(text_file(content, "table.txt"))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('name,a,b\nx,1,2\n"# of visits",3,4\n', [[1, 2], [3, 4]]),
        ("name,a,b\nx,1,2\n#tag,NA,NA\n", [[1, 2], [NAN, NAN]]),
        ("sep=:\na:b\n1.5:2\n3:4.5\n", [[1.5, 2], [3, 4.5]]),
        ('name,"a\n(kg)",b\nx,1,2\ny,5,3\n', [[1, 2], [5, 3]]),
        ("#1.2\n2\t1\nprobe\tentry\ts\ng\t7.5\t1\nh\t8.5\t2\n", [[1], [2]]),
        (
            "#1.3\n2\t2\t1\t1\nid\tsize\ts\tt\nage\tna\t61\t47\ng\t9\t1\t2\nh\t8\t5\t3\n",
            [[1, 2], [5, 3]],
        ),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_what_a_file_says_of_itself_is_honoured(content, expected, text_file):
    assert_array_equal(open_matrix(text_file(content, "table.txt")).values, expected)


def test_large_numbers_that_are_exact_or_not_integers_are_read(text_file):
    path = text_file("a,b\n9007199254740992,6.02214076e23\n1,0.12345678901234567\n")

    assert open_matrix(path).values.tolist() == [[2**53, 6.02214076e23], [1, 0.12345678901234567]]


def test_words_may_be_named_as_missing(saved):
    path = saved(pd.DataFrame({"a": ["n.d.", "n.d.", 1.5], "b": [2.5, "<LOD", 3]}))

    matrix = open_matrix(path, missing_values="n.d.,<LOD")

    assert_array_equal(matrix.values, [[NAN, 2.5], [NAN, NAN], [1.5, 3]])


@pytest.mark.parametrize("space", " .")
def test_zeros_of_maxquant_intensities_are_missing(space, saved):
    header = ["Protein IDs", "Peptides A", "Intensity A", "LFQ intensity A", "LFQ intensity B"]
    rows = [["P1", 0, 0, 0, 5e6], ["P2", 3, 7e6, 2e6, 0]]
    path = saved(pd.DataFrame(rows, columns=[name.replace(" ", space) for name in header]))

    assert_array_equal(open_matrix(path).values, [[0, NAN, NAN, 5e6], [3, 7e6, 2e6, NAN]])
    assert_array_equal(open_matrix(path, columns="LFQ*").values, [[NAN, 5e6], [2e6, NAN]])


def test_maxquant_zeros_are_missing_in_frames_and_parquet_too(tmp_path):
    frame = pd.DataFrame({"Peptides": [0, 3], "LFQ intensity A": [0, 2_000_000]})
    frame.to_parquet(tmp_path / "a.parquet")

    for data in frame, tmp_path / "a.parquet":
        assert_array_equal(open_matrix(data).values[:], [[0, NAN], [3, 2e6]])
    assert frame.iloc[0, 1] == 0


def test_zeros_of_other_intensities_are_values(text_file):
    assert open_matrix(text_file("intensity,b\n0,1.5\n2.5,0\n")).values[0, 0] == 0


def test_a_column_of_text_keeps_the_first_row_of_a_table_without_a_header(text_file):
    assert read_text_column(text_file("s1,7\ns2,5\ns3,7\n"), 0) == ["s1", "s2", "s3"]


@pytest.mark.parametrize("header", [",0", ",text", "n,text"])
def test_a_column_of_text_by_position_leaves_out_the_header(header, text_file):
    assert read_text_column(text_file(f"{header}\n0,ACG\n1,GT\n"), 1) == ["ACG", "GT"]


def test_sequences_and_their_names_never_start_on_different_lines(text_file):
    with pytest.raises(InputError, match="--header"):
        read_sequences(text_file("0,text\n5,ACG\n7,GT\n"), column="text", name_column=0)


def workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return book


def test_merged_cells_count_in_each_row_and_hidden_sheets_are_not_chosen(tmp_path):
    rows = [["Doses"], ["mouse", "dose", "weight"], ["m1", 0.5, 20.5], [None, None, 21.5]]
    book = workbook(path := tmp_path / "a.xlsx", rows)
    for cells in "A1:C1", "A3:A4", "B3:B4":
        book.active.merge_cells(cells)
    hidden = book.create_sheet("Old")
    hidden.append([1.5, 2]), hidden.append([3, 4.5])
    hidden.sheet_state = "hidden"
    book.save(path)

    matrix = open_matrix(path)

    assert matrix.values.tolist() == [[0.5, 20.5], [0.5, 21.5]]
    assert list(matrix.names) == ["m1", "m1"]
    assert open_matrix(path, array="Old").values.tolist() == [[1.5, 2], [3, 4.5]]


def test_dates_errors_and_percentages_in_a_workbook(tmp_path):
    day = datetime.date(2024, 5, 1)
    rows = [["day", "share", "b"], [day, 0.125, "#DIV/0!"], [day, 0.5, 2.5], [day, 0.25, 1.5]]
    book = workbook(path := tmp_path / "a.xlsx", rows)
    book.active["B2"].number_format = "0%"
    book.save(path)

    assert_array_equal(open_matrix(path).values, [[0.125, NAN], [0.5, 2.5], [0.25, 1.5]])
    workbook(path, [*rows, [day, day, 1]])  # As when a spreadsheet takes 1.5 for the first of May.
    with pytest.raises(InputError, match="line 5, column 2"):
        open_matrix(path)


def run_capped(code, seconds=60):
    """Run Python with limits on memory and time. Returns what it printed, and its peak in MB."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2_000_000_000, 2_000_000_000))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))

    peak = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    done = subprocess.run(
        [sys.executable, "-c", f"{peak}\n{code}"],
        capture_output=True,
        text=True,
        preexec_fn=cap,
        cwd=Path(mspp.__file__).parents[1],
    )
    return done.stdout + done.stderr, int(done.stdout.split("VmHWM:")[1].split()[0]) / 1000


def pairs_capped(path, seconds):
    call = f"mspp_dask.find_pairs({str(path)!r}, memory='100MB', top=3)"
    return run_capped(f"import mspp_dask; print(*{call}.columns())", seconds)


def named_rows(path, count):
    random = np.random.default_rng(0)
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write("name,x,y\n")
        for start in range(0, count, 100_000):
            rows = enumerate(random.integers(0, 10**6, (100_000, 2)).tolist(), start)
            file.write("".join(f"point{k},{x},{y}\n" for k, (x, y) in rows))
    return path


linux = pytest.mark.skipif(sys.platform != "linux", reason="Reads the peak memory from /proc.")


@linux
@pytest.mark.parametrize("before", [b"", b"a,b\n" + b"1,2\n" * 50_000], ids=["first", "later"])
def test_a_line_of_400_mb_is_refused_before_it_is_read(before, tmp_path):
    path = tmp_path / "line.csv.gz"
    path.write_bytes(gzip.compress(before) + gzip.compress(b"1," * 500_000) * 400)

    printed, peak = pairs_capped(path, seconds=20)

    assert "limit of 32,000,000 bytes" in printed and peak < 400


@linux
def test_a_line_of_five_million_numbers_is_refused_quickly(tmp_path):
    (path := tmp_path / "line.csv").write_text(",".join(["0.5", "12"] * 2_500_000))

    printed, peak = pairs_capped(path, seconds=10)

    assert "limit of 1,000,000 cells" in printed and peak < 500


@linux
def test_names_take_no_memory_for_each_row(tmp_path):
    path = named_rows(tmp_path / "named.csv.gz", 1_500_000)
    code = (
        "import tracemalloc, mspp_dask, mspp_dask.io.formats.text, charset_normalizer\n"
        f"tracemalloc.start(); matrix = mspp_dask.open_matrix({str(path)!r})\n"
        "print(matrix.names[-1], tracemalloc.get_traced_memory()[0] - matrix.values.nbytes)"
    )

    name, held, *_ = run_capped(code)[0].split()

    assert name == "point1499999" and int(held) < 15_000_000


@linux
@pytest.mark.slow
def test_ten_million_named_rows_keep_to_the_budget_or_are_refused(tmp_path):
    printed, peak = pairs_capped(named_rows(tmp_path / "named.csv.gz", 10_000_000), seconds=200)

    assert "memory" in printed.partition("InputError")[2] or "name_i" in printed
    assert peak < 225 + 2 * 100  # A trivial run takes 225 MB.
