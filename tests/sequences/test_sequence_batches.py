from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sequence_oracle import all_pairs, literal, mutate, noise, other_strand

from mspp_dask import InputError
from mspp_dask.sequences import SequenceIndex, batches

QUESTIONS = [(1, None), (5, None), (400, None), (None, 0.4), (3, 0.2), (None, 1)]


@pytest.fixture(scope="module")
def items():
    random = Random(0)
    families = [noise(random, 30, "abcdefgh") for _ in range(300)]
    return [None, "", *(mutate(random, random.choice(families), 3) for _ in range(900))]


@given(st.lists(st.text("ab\0", max_size=5) | st.none(), max_size=9), st.sampled_from(QUESTIONS))
def test_pairs_follow_the_equation(items, question):
    assert list(SequenceIndex(items).pairs(*question)) == all_pairs(items, *question, literal)


def test_pairs_equal_a_scan_however_the_work_is_cut(items, client, monkeypatch):
    index = SequenceIndex(items)
    scanned = index.search_many(items, top=None, threshold=0.1, method="scan")
    every = sorted((each for each in scanned if each[0] != each[1]), key=lambda each: -each[2])
    assert len(every) > 400
    for symbols, where in [(10**6, None), (700, None), (3000, client)]:
        monkeypatch.setattr(batches, "TASK_SYMBOLS", symbols)
        for top, threshold in QUESTIONS:
            expected = [pair for pair in every if pair[2] >= (threshold or 0)][:top]
            assert list(index.pairs(top, threshold, client=where)) == expected


def test_pairs_on_both_strands_query_one_strand():
    random = Random(0)
    items = [noise(random, 12, "ACGT") for _ in range(9)]
    items.append(other_strand(items[0]))
    expected = all_pairs(items, 20, score=lambda a, b: literal(a, b, other_strand(b)))
    assert list(SequenceIndex(items, both_strands=True).pairs(20)) == expected


def test_equal_items_end_the_search_at_once():
    tasks = []
    pairs = SequenceIndex(["same line" * 9] * 70_000).pairs(10, progress=lambda *n: tasks.append(n))
    assert list(pairs) == [(0, j, 1) for j in range(1, 11)]
    assert len({known for _, _, known in tasks}) == 1  # One wave.


def test_an_answer_beyond_memory_is_refused(monkeypatch):
    monkeypatch.setattr(batches, "MATCH_BYTES", 10**7)
    index = SequenceIndex(["same"] * 5000)
    with pytest.raises(InputError, match="Raise threshold"):
        index.pairs(threshold=0.5)
    with pytest.raises(InputError, match="Raise threshold"):
        index.search_many(["same"] * 5000, top=None)


def test_a_batch_equals_single_searches(items, client, tmp_path):
    index = SequenceIndex(items)
    index.save(tmp_path / "saved")
    queries = [None, *(item[3:] for item in items[1:200])]
    expected = [(i, *match) for i in range(1, 200) for match in index.search(queries[i], 3, 0.01)]
    saved = SequenceIndex.load(tmp_path / "saved")
    for each, where in [(index, None), (index, client), (saved, client)]:
        found = each.search_many(queries, 3, 0.01, client=where)
        assert list(found) == expected
    assert found.report.left_out == {"blank or missing": [0], "blank or missing queries": [0]}
    assert len(index.search_many([])) == 0


def test_workers_refuse_an_index_that_was_replaced(client, tmp_path):
    SequenceIndex(["hen"]).save(tmp_path / "saved")
    index = SequenceIndex.load(tmp_path / "saved")
    SequenceIndex(["fox"]).save(tmp_path / "saved")
    with pytest.raises(InputError, match="has changed"):
        index.search_many(["hen"], client=client)


def test_the_table_has_names_and_the_report_is_honest():
    index = SequenceIndex(["hen", "fox"], names=["bird", "dog"])
    found = index.search_many(["ox"], names=["cow"], method="halving")
    assert found.to_frame().to_dict("records") == [
        {"i": 0, "j": 1, "score": 1, "name_i": "cow", "name_j": "dog"}
    ]
    assert "no recall guarantee" in found.report.summary()
    assert "Read 2 sequences" in index.pairs().report.summary()


@pytest.mark.slow
def test_a_killed_worker_changes_nothing(items, monkeypatch):
    import os

    from distributed import Client, LocalCluster

    monkeypatch.setattr(batches, "TASK_SYMBOLS", 500)
    index, killed = SequenceIndex(items), []
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **loopback) as cluster, Client(cluster) as client:

        def kill(stage, done, known):
            if stage == "pairs" and done == 3 and not killed:
                killed.extend(client.run(os.getpid).values())
                os.kill(killed[0], 9)

        found = index.pairs(threshold=0.3, progress=kill)
    assert killed
    assert list(found) == list(index.pairs(threshold=0.3))
