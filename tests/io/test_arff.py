"""ARFF as Weka reads it."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mspp_dask import InputError, open_matrix


@pytest.fixture
def opened(text_file):
    def open_arff(attributes, rows):
        head = "".join(f"@attribute {each}\n" for each in attributes)
        return open_matrix(text_file(f"@relation r\n{head}@data\n{rows}\n", "a.arff"))

    return open_arff


def test_an_integer_attribute_may_hold_fractions(opened):
    matrix = opened(["a integer", "'b c'\tINTEGER"], "2.7,1\n?,-0.5\n{1 0.25}")

    assert_array_equal(matrix.values, [[2.7, 1], [np.nan, -0.5], [0, 0.25]])


@pytest.mark.parametrize("kind", ["integer", "numeric"])
def test_an_id_attribute_names_the_rows(opened, kind):
    matrix = opened([f"id {kind}", "a real"], "1700000000000000001,0.5\n7,1.5")

    assert_array_equal(matrix.values, [[0.5], [1.5]])
    assert list(matrix.names) == ["1700000000000000001", "7"]


def test_a_date_is_a_label(opened):
    matrix = opened(['when date "yyyy-MM-dd HH:mm"', "a real"], '"2020-01-02 10:00",0.5')

    assert (list(matrix.labels["when"]), matrix.shape) == (["2020-01-02 10:00"], (1, 1))


@pytest.mark.parametrize("row", ["1,2", "{0 1, 1 2}"])
def test_instance_weights_other_than_one_are_refused(opened, row):
    assert_array_equal(opened(["a real", "b real"], row + ", {1}").values, [[1, 2]])
    with pytest.raises(InputError, match="line 5 has the weight 3"):
        opened(["a real", "b real"], row + ", {3}")


def test_a_file_without_rows(opened):
    assert opened(["a real", "b real", "c {x,y}"], "").shape == (0, 2)
