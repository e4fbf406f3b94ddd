"""Delimited text as people save it."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from mspp_dask.errors import InputError
from mspp_dask.io.formats.text import WIDE, stream_text
from mspp_dask.io.inputs import open_matrix, open_series, read_text_column
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.scratch import gather
from mspp_dask.io.tables.layout import Layout

NAN = np.nan
CLEAN = "gene,a,b,c\nZoë,1.5,2,-3\ng2,4,,6.25\ng3,7,8.125,1e3\n"
VALUES = [[1.5, 2, -3], [4, NAN, 6.25], [7, 8.125, 1000]]
HEADER, BODY = CLEAN.split("\n", 1)
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("g2", "\n,,,\n  \ng2") + ",,,\n\n",
    "title": "Results of 2024\n\n" + CLEAN,
    "padded title": "Results,,,\nRows,3,,\n" + CLEAN,
    "comments": '# by "me, 2 May\n!x\n'.replace('"', "") + CLEAN.replace("g3", "# a, b, 3, 4\ng3"),
    "commented header": "# " + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "R's short header": "a,b,c\n" + BODY,
    "R's write.csv": '"","a","b","c"\n' + BODY.replace(",,", ",NA,"),
    "question marks": CLEAN.replace(",,", ",?,"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces before quotes": CLEAN.replace(",", ", ").replace("6.25", '"6.25"'),
    "doubled carriage returns": f"A title\n{CLEAN}".replace("\n", "\r\r\n"),
    "a title with stray quotes": '"Best" results\n' + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in the data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "dashes for units": f"{HEADER}\n,-,-,-\n{BODY}",
    "total": CLEAN + "Total,12.5,10.125,1003.25\n",
    "thousands and minus signs": CLEAN.replace("1e3", '"1,000.0"').replace("-3", "−3"),
    "a label column": "gene,a,b,c,kind\n" + BODY.replace("\n", ",x\n"),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_form_gives_the_clean_files_matrix(form, text_file):
    matrix = open_matrix(text_file(SAVED[form]))

    assert_array_equal(matrix.values, VALUES)
    assert list(matrix.names) == ["Zoë", "g2", "g3"]
    assert list(matrix.attribute_names) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("−32.59\n−1.5\n−7.25\n" * 30, [[-32.59], [-1.5], [-7.25]] * 30),
        ("0\n0.1\n", [[0], [0.1]]),
        ("0,0\n3,4\n100,100\n", [[0, 0], [3, 4], [100, 100]]),
        ("NA,NA\n1,2\n3,4\n", [[NAN, NAN], [1, 2], [3, 4]]),
        (",2\n3,4\n7,1\n", [[NAN, 2], [3, 4], [7, 1]]),
        ("#N/A,2\n3,4\n", [[NAN, 2], [3, 4]]),
        ("a,1,2,3\nb,2,4,7\nc,3,1,0\n", [[1, 2, 3], [2, 4, 7], [3, 1, 0]]),
        ("A title\n1.5,2,9\n3,4,1\n", [[1.5, 2, 9], [3, 4, 1]]),
        ("  1.5   2\n-30.25  4\n", [[1.5, 2], [-30.25, 4]]),
        ("1,5 -2,25\n3,5 4,75\n", [[1.5, -2.25], [3.5, 4.75]]),
        ("0,1,2\n.5,.6,.1\n.2,.1,.3\n", [[0.5, 0.6, 0.1], [0.2, 0.1, 0.3]]),
        (",0,1\n0,5,6\n1,2,1\n", [[5, 6], [2, 1]]),
        ("gene,17,4\nx,5,6\ny,2,1\n", [[5, 6], [2, 1]]),
        ("land,1990,1995,1996\nx,.5,.6,.1\ny,.2,.1,.3\n", [[0.5, 0.6, 0.1], [0.2, 0.1, 0.3]]),
        ('"a" "b"\n"1" 5 6\n"2" 2 1\n', [[5, 6], [2, 1]]),
        ("id,a,b\n901,5,6\n17,2,1\n", [[5, 6], [2, 1]]),
        ("name,a,b\n#1,5,6\n!x,2,1\n", [[5, 6], [2, 1]]),
        ("name,a\n309_1,5\n309_2,2\n", [[5], [2]]),
        ("a,b\nTRUE,false\nFalse,True\n", [[1, 0], [0, 1]]),
        ("name,a,b\nx,1,2\n", [[1, 2]]),
        ("a,note\n1,\n2,redo\n3,\n", [[1], [2], [3]]),
        ("name,a,b\n", np.empty((0, 2))),
    ],
)
def test_the_matrix_is_found(content, expected, text_file):
    assert_array_equal(open_matrix(text_file(content, "table.txt")).values, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("8.125", "oops"), r"line 4, column 3 \(b\): 'oops'.*--skip-columns b"),
        (CLEAN.replace("1.5", "about 1.5"), "line 2, column 2"),
        ("name,x\na,oops\nb,2\nc,3\n", "line 2, column 2"),
        ("#DIV/0!,2\n3,4\n5,6\n", "line 1, column 1"),
        ("name,x,y\na,12%,1\nb,13%,2\n", "line 2, column 2"),
        (CLEAN.replace("g2,4,", "g2,"), "line 3 has 3 cells"),
        (CLEAN.replace("Zoë,1.5,", "Zoë,"), "line 2 has 3 cells"),
        (f"{HEADER}\n-,kg,m,s\n{BODY}", "line 2.*--header 2"),
        ("a;b\n1,234;5\n2,500;6\n", "--decimal"),
        ("a;b\n1.234;5\n2.500;6\n870;7\n", "--decimal"),
        ("a;b\n1.25;5\n2,500;6\n3.5;7\n", "line 3, column 1.*--decimal"),
        ("0,1,2\n5,3,9\n2,2,0\n", "--header"),
        ("value\n1,5\n1,7\n2,5\n", "--decimal"),
        ('a,b\n1,"x\n2,y\n3,z\n', "line 2.*quote"),
        ("a;b\n" + "1;2\n" * 30_000 + "1,234;5\n", "line 30002, column 1.*--decimal"),
        ("a,b\n1,oops\n" + "1,\n" * 30_000 + "1,2.5\n", "line 2, column 2"),
        (("n,a\n" + "x,1\n" * 30_000 + "é,2\n").encode("cp1252"), "--encoding"),
        ("a,b\nx,y\nz,w\n", "No column of numbers"),
        ("", "empty"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_doubtful_table_gets_a_message_that_names_the_cause(content, message, text_file):
    with pytest.raises(InputError, match=message):
        open_matrix(text_file(content))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b\n1,234;5\n", {"decimal": ","}, [[1.234, 5]]),
        ("a;b\n1,234;5\n", {"decimal": "."}, [[1234, 5]]),
        ("0,1,2\n5,3,9\n", {"header": "yes"}, [[5, 3, 9]]),
        ("0,1,2\n5,3,9\n", {"header": False}, [[0, 1, 2], [5, 3, 9]]),
        ("0,1,2\n5,3,9\n", {"header": "True"}, [[5, 3, 9]]),
        ("0,1,2\n5,3,9\n", {"header": "false"}, [[0, 1, 2], [5, 3, 9]]),
        ("é,b\n5,3\n".encode("cp1252"), {"encoding": 1252}, [[5, 3]]),
        ("a,b\nkg,m\n5,3\n", {"header": 2}, [[5, 3]]),
        ("a:b\n5:3\n", {"separator": ":"}, [[5, 3]]),
        (CLEAN, {"columns": "c,a"}, [[-3, 1.5], [6.25, 4], [1000, 7]]),
        (CLEAN, {"columns": "1:", "skip_columns": ["b"]}, [[1.5, -3], [4, 6.25], [7, 1000]]),
        (CLEAN, {"columns": "[A]*"}, [[1.5], [4], [7]]),
        (CLEAN, {"name_column": "a", "columns": -1}, [[-3], [6.25], [1000]]),
        (CLEAN, {"points": "columns"}, np.transpose(VALUES)),
    ],
)
def test_options_settle_it(content, options, expected, text_file):
    assert_array_equal(open_matrix(text_file(content), ReadSettings(**options)).values, expected)


def test_the_notes_say_which_columns_were_taken_as_what(text_file):
    matrix = open_matrix(text_file(SAVED["a label column"]), ReadSettings(skip_columns="c"))

    assert matrix.notes == (
        "Took 2 columns as values: 'a', 'b'. Names come from 'gene'. "
        "Labels, not values: 'c', 'kind'.",
    )
    assert list(matrix.labels["kind"]) == ["x"] * 3


@pytest.mark.parametrize(
    ("content", "genes"),
    [
        ("#1.2\n2\t1\nName\tDescription\ts\ng\t7\t1\nh\t8\t2\n", "points"),
        ("Name\tDescription\ts\ng\t7\t1\nh\t8\t2\n", None),
        ("!Series\tx\nID_REF\ts\n7\t1\n8\t2\n!end\n", "points"),
        ("Geneid,Chr,Start,End,Strand,Length,s\ng,1,1,9,+,9,1\nh,2,1,9,-,9,2\n", "points"),
    ],
)
def test_named_formats_know_their_labels_and_genes(content, genes, text_file):
    matrix = open_matrix(text_file(content, "table.txt"))

    assert (matrix.values.tolist(), matrix.genes) == ([[1], [2]], genes)


def test_an_unknown_column_gets_a_suggestion(text_file):
    with pytest.raises(InputError, match="Did you mean 'gene'"):
        open_matrix(text_file(CLEAN), ReadSettings(skip_columns="gen"))


def in_blocks(path, block_bytes=5000):
    return gather(stream_text(str(path), ReadSettings(), block_bytes))


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    rows=st.integers(2, 80),
    width=st.integers(2, 9),
    separator=st.sampled_from(",;\t| "),
    decimal=st.sampled_from(".,"),
    header=st.booleans(),
    name=st.sampled_from([None, "g{}", 'a, "b" {}', "two\nlines {}", "é{}"]),
    missing=st.sampled_from(["NA", "?", "nan", ""]),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-16"]),
)
def test_what_a_csv_writer_wrote_is_read_back_exactly(
    tmp_path_factory, seed, rows, width, separator, decimal, header, name, missing,
    ending, encoding,
):  # fmt: skip
    random = np.random.default_rng(seed)
    values = random.normal(size=(rows, width)) * 10.0 ** random.integers(-8, 8, width)
    values[1:, 1:][random.random((rows - 1, width - 1)) < 0.1] = NAN
    missing = missing or "NA" * (separator == " ")
    names = [name.format(k) for k in range(rows)] if name else None
    content = io.StringIO()
    writer = csv.writer(content, delimiter=separator, lineterminator=ending)
    writer.writerows([["key"] * bool(name) + [f"c{k}" for k in range(width)]] * header)
    for k, row in enumerate(values.tolist()):
        cells = [repr(x).replace(".", decimal).replace("nan", missing) for x in row]
        writer.writerow([names[k], *cells] if name else cells)
    path = tmp_path_factory.getbasetemp() / "written.txt"
    path.write_bytes(content.getvalue().encode(encoding))

    matrix = in_blocks(path, 500)

    assert_array_equal(matrix.values, values)
    assert names == (None if matrix.names is None else list(matrix.names))


@pytest.fixture(params=[(8000, 0), (40, WIDE)], ids=["narrow", "wide"])
def far_down(request):
    """Makes a table of `g0,0,0.5` and so on, with a given line below those that give its layout."""
    rows, more = request.param

    def table(line, padded=True):
        lines = ["name,a,b" + "".join(f",c{k}" for k in range(more))]
        lines += [f"g{k},{k * k % 7},0.5" + ",0.125" * more for k in range(rows)]
        lines.insert(rows - 2, line + ",1" * more * padded)
        return "\n".join(lines), rows - 1

    return table


@pytest.mark.parametrize("row", ["", ",,", " , ,", "# note", "# g,x,2", "#,,", "!end,,"])
def test_empty_rows_and_comments_far_down_are_passed_over(row, far_down, text_file):
    content, line = far_down(row, padded=False)

    matrix = in_blocks(text_file(content))

    assert_array_equal(matrix.values[:, 0], np.arange(line + 1) ** 2 % 7)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_stray_word_far_down_is_named_by_line_and_column(ending, far_down, text_file):
    content, line = far_down("g,1,oops")
    content = f"title\n\n{content}".replace("\n", ending)

    with pytest.raises(InputError, match=rf"line {line + 2}, column 3 \(b\)"):
        in_blocks(text_file(gzip.compress(content.encode()), "table.CSV.gz"))


@pytest.mark.parametrize("row", ["g,1", "g,1,2,3", '"g,1",2', 'g,"1,2"'])
def test_a_row_of_another_length_far_down_is_named(row, far_down, text_file):
    content, line = far_down(row)

    with pytest.raises(InputError, match=f"line {line} has"):
        in_blocks(text_file(content))


@pytest.mark.parametrize("row", ["g{0},{0},NA,0.5,x", '"g{0}";{0};;0,5;x', " g{0}   {0} ? 0.5  x "])
def test_regular_rows_are_not_converted_cell_by_cell(row, text_file, monkeypatch):
    monkeypatch.delattr(Layout, "numbers")
    path = text_file("\n".join(map(row.format, range(300))), "table.txt")

    matrix = open_matrix(path, columns="3,1,2")

    assert_array_equal(matrix.values, [[0.5, k, NAN] for k in range(300)])
    assert matrix.names[-1] == "g299"


def test_a_quoted_cell_may_be_longer_than_a_block(text_file):
    essay = "word, and more\r\n" * 20_000
    path = text_file(f'text,a,b\nx,1.5,2\n"{essay}",3,4.5\ndisk 5",5,6\n')

    assert in_blocks(path).values.tolist() == [[1.5, 2], [3, 4.5], [5, 6]]
    assert read_text_column(path, "text") == ["x", essay, 'disk 5"']


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("place", [2, 250])
def test_stray_quotes_do_not_join_rows(separator, place, text_file):
    names = [f"g{k}" for k in range(300)]
    names[place], names[place + 2] = '"open', 'disk 5"'
    lines = ["name,a,b", *(f"{name},{k % 7},0.5" for k, name in enumerate(names))]
    path = text_file("\n".join(lines).replace(",", separator), "table.txt")
    plain = ReadSettings(quotes="plain")

    for read in (open_matrix, lambda path: read_text_column(path, "name")):
        with pytest.raises(InputError, match=f"line {place + 2} opens a quote.*--quotes plain"):
            read(path)
    assert list(open_matrix(path, plain).names) == read_text_column(path, "name", plain) == names
    assert open_matrix(path, quotes="enclose").shape == (298, 2)


@pytest.mark.parametrize(
    "content", ['n,text\n1,"a, b\nc, d"\n2,e\n', 'text\tn\n"a, b\nc, d"\t1\ne\t2\n']
)
def test_text_of_several_lines_needs_no_option(content, text_file):
    assert read_text_column(text_file(content), "text") == ["a, b\nc, d", "e"]


def test_a_comma_may_end_a_line_of_a_cell_and_a_lone_column_may_hold_tabs(text_file):
    assert read_text_column(text_file('text,n\n"Hi,\nBob",1\ne,2\n'), "text") == ["Hi,\nBob", "e"]
    assert read_text_column(text_file("text\na\nb\tc\n", "one.tsv"), "text") == ["a", "b\tc"]


def test_a_nul_is_text_whatever_the_separator(text_file):
    assert read_text_column(text_file("n;text\n1;a\0b, c\n2;d\n"), "text") == ["a\0b, c", "d"]


def test_lines_that_end_in_a_carriage_return_are_read_in_blocks(text_file):
    path = text_file("\r".join(f"g{k},{k / 4},0.5" for k in range(300)))

    pieces = list(stream_text(str(path), ReadSettings(), 500))

    assert max(piece.shape[0] for piece in pieces) < 100
    assert_array_equal(np.concatenate([piece.values[:, 0] for piece in pieces]), np.arange(300) / 4)


def test_a_truncated_gzip_file_is_refused(text_file):
    content = gzip.compress("".join(f"{k % 7},{k * k % 1009}\n" for k in range(50_000)).encode())

    with pytest.raises(InputError, match="whole"):
        open_matrix(text_file(content[:-500], "table.csv.gz"))


def test_a_wide_table(tmp_path):
    values = np.random.default_rng(0).normal(size=(20, 5000))
    pd.DataFrame(values).to_csv(tmp_path / "wide.csv")

    assert_array_equal(open_matrix(tmp_path / "wide.csv").values, values)


def test_a_series_keeps_its_gaps(tmp_path):
    series = [NAN, 1.5, NAN, 2.5, 3.0]
    pd.Series(series, name="volts").to_csv(tmp_path / "one.csv", index=False)
    pd.DataFrame({"a": 1.0, "volts": series}).to_csv(tmp_path / "two.csv", index=False)

    assert_array_equal(open_series(tmp_path / "one.csv").values[:, 0], series)
    chosen = open_series(tmp_path / "two.csv", ReadSettings(columns="volts"))
    assert_array_equal(chosen.values[:, 0], series)
    assert "'volts'" in chosen.notes[0]
    with pytest.raises(InputError, match=r"'a', 'volts'.*--columns"):
        open_series(tmp_path / "two.csv")


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "xlsx"])
def test_a_column_of_text_comes_as_it_stands(suffix, tmp_path):
    items = ["NA", "a, b; c", None, "007", "#1 two\nlines", "汉字"]
    frame, path = pd.DataFrame({"n": range(6), "text": items}), tmp_path / f"table.{suffix}"
    if suffix.endswith("sv"):
        frame.to_csv(path, index=False, sep="," if suffix == "csv" else "\t")
    else:
        (frame.to_parquet if suffix == "parquet" else frame.to_excel)(path, index=False)

    assert read_text_column(path, "text") == read_text_column(path, 1) == items
    with pytest.raises(InputError, match="Did you mean 'text'"):
        read_text_column(path, "txt")


@pytest.mark.parametrize(
    "content", ["name\nSmith, Jo\nNg, Al\n", "Staff\n\nid;name\n1;Smith, Jo\n\n2;Ng, Al\n"]
)
def test_commas_inside_a_column_of_text(content, text_file):
    assert read_text_column(text_file(content), "name") == ["Smith, Jo", "Ng, Al"]
