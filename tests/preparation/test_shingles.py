"""Texts as points, against plain Python sets and scikit-learn's TF-IDF."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.feature_extraction.text import TfidfVectorizer

from mspp_dask import (
    InputError,
    find_clusters,
    find_duplicates,
    find_network,
    find_pairs,
    ingest,
    prune_features,
)


def make_texts(count, seed=0):
    """Families of edited copies, with some short, empty and repeated texts among them."""
    random = np.random.default_rng(seed)
    words = ["".join(random.choice(list("abcdeé"), random.integers(2, 7))) for _ in range(300)]
    originals = [random.choice(words, random.integers(1, 40)) for _ in range(count // 5)]
    texts = []
    for k in random.integers(len(originals), size=count):
        edited = np.where(random.random(len(originals[k])) < 0.04, "Zz", originals[k])
        texts.append(" ".join(edited).capitalize() + random.choice(["", "."]))
    texts[3] = texts[17] = ""
    return texts


TEXTS = make_texts(300)


def jaccard_table(left, right, size=5):
    def shingles(text):
        words = re.findall(r"\w+", text.casefold())
        return {tuple(words[k : k + size]) for k in range(max(1, len(words) - size + 1))} - {()}

    left, right = list(map(shingles, left)), list(map(shingles, right))
    return np.array([[len(a & b) / len(a | b) if a and b else -1 for b in right] for a in left])


def within(table, threshold, upper=True):
    i, j = np.nonzero((np.triu(table, 1) if upper else table) >= threshold)
    return dict(zip(zip(i.tolist(), j.tolist(), strict=True), table[i, j], strict=True))


def found(pairs):
    return {(i, j): score for i, j, score in pairs}


@pytest.mark.parametrize("method", ["auto", "hash", "scan"])
@pytest.mark.parametrize("size", [5, 2])
def test_jaccard_is_that_of_the_true_shingle_sets(method, size):
    shingles = None if size == 5 else f"words:{size}"
    asked = {"method": method, "recall": 1 - 1e-9, "shingles": shingles}

    pairs = find_pairs(TEXTS, text=True, threshold=0.5, **asked)

    assert found(pairs) == within(jaccard_table(TEXTS, TEXTS, size), 0.5)
    assert pairs.report.left_out == {"empty text": [3, 17]}


@pytest.mark.parametrize("split", [None, 100])
def test_cosine_is_that_of_scikit_learns_tf_idf(split):
    texts = [text if len(text) > 2 else "" for text in TEXTS]
    rows = TfidfVectorizer(analyzer="char", ngram_range=(3, 3)).fit_transform(texts)
    left, right = (rows[:split], rows[split:]) if split else (rows, rows)
    asked = {"against": texts[split:]} if split else {}

    pairs = find_pairs(texts[:split], text=True, metric="cosine", threshold=0.61, **asked)

    assert found(pairs) == pytest.approx(within((left @ right.T).toarray(), 0.61, not split))


@pytest.mark.parametrize("metric", ["jaccard", "cosine"])
def test_a_file_on_a_cluster_or_in_little_memory_gives_the_same_table(client, tmp_path, metric):
    texts = make_texts(3000)
    pd.DataFrame({"body": texts}).to_parquet(tmp_path / "t.parquet", row_group_size=700)
    asked = {"metric": metric, "neighbors": 2, "threshold": 0.3, "shingles": "chars:4"}
    wanted = list(find_pairs(texts, text=True, **asked))

    assert list(find_pairs(tmp_path / "t.parquet", text="body", memory="16MB", **asked)) == wanted
    assert list(find_pairs(tmp_path / "t.parquet", text="body", client=client, **asked)) == wanted
    assert list(find_pairs(texts, text=True, client=client, **asked)) == wanted


@pytest.mark.parametrize(
    ("one", "other", "score"),
    [
        ("STRASSE und Weg", "Straße, und weg!", 1),
        ("ΟΔΟΣ Café", "οδος cafe\u0301", 1),
        ("我爱北京天安门", "我爱北京故宫", 3 / 8),
        ("किताब घर में", "कताब घर में", 1 / 3),  # A vowel sign is part of its word.
        ("one", "ONE ", 1),
        ("Café AU lait", "cafÉ au LAIT", 1),
        ("é AU lait", "au LAIT", 1 / 2),
        ("one", "one two", 0),
        ("?!", "?!", 1),
        ("?!", "...", 0),
    ],
)
def test_texts_are_split_in_every_script(one, other, score):
    assert list(find_pairs([one, other], text=True, shingles="words:2")) == [(0, 1, score)]


@pytest.mark.parametrize("form", ["csv", "xlsx", "parquet", "txt", "frame", "series"])
def test_every_form_gives_the_same_pairs_and_kept_rows(tmp_path, form):
    texts = ['Acme, "Inc"', "007", None, "ACME inc", "NA", "007", "na"]
    frame = pd.DataFrame({"size": range(7), "company": texts})
    path, text = tmp_path / f"t.{form}", "company"
    if form == "txt":
        path.write_text("\r\n".join(each or "" for each in texts), "utf-8-sig")
    elif form in ("csv", "xlsx", "parquet"):
        getattr(frame, f"to_{form.replace('xlsx', 'excel')}")(path, index=False)
    data = {"frame": frame, "series": frame.company}.get(form, path)

    pairs = find_pairs(data, text=form in ("txt", "series") or text, threshold=0.5)

    assert list(pairs) == [(0, 3, 1), (1, 5, 1), (4, 6, 1)]
    assert pairs.columns()["name_j"].tolist() == ["ACME inc", "007", "na"]
    find_duplicates(data, text=form in ("txt", "series") or text, kept=tmp_path / "kept.parquet")
    kept = pd.read_parquet(tmp_path / "kept.parquet").iloc[:, -1].fillna("")
    assert kept.tolist() == ['Acme, "Inc"', "007", "", "NA"]


def test_dedup_keeps_one_of_each_family_and_every_empty_text():
    kept = find_duplicates(TEXTS, text=True, threshold=0.8)

    table = jaccard_table(TEXTS, TEXTS)
    dropped = ~kept.keep
    assert dropped.sum() > 50 and kept.keep[[3, 17]].all()
    assert (table[dropped, kept.kept_i[dropped]] == kept.score[dropped]).all()
    assert kept.score.min() >= 0.8 > np.triu(table[kept.keep][:, kept.keep], 1).max()


def test_the_commands_take_texts_and_notice_changes(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "mspp_dask.cli", *arguments, "--state", "state"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    (tmp_path / "t.txt").write_text("red fox\nblue owl\nred fox\n")
    assert re.search("points: +3", run("dedup", "t.txt", "--text", "--dry-run").stdout)
    assert "0,2,1" in run("pairs", "t.txt", "--text", "--threshold", "0.9").stdout
    (tmp_path / "t.txt").write_text("red fox\nblue owl\nred fox\nBlue owl\n")
    done = run("pairs", "t.txt", "--text", "--threshold", "0.9")
    assert "1,3,1" in done.stdout and "appended" in done.stderr
    (tmp_path / "t.txt").write_text("red fox\nblue owl\nred cat\nBlue owl\nx\n")
    assert "0,2,1" not in run("pairs", "t.txt", "--text", "--threshold", "0.9").stdout


@pytest.mark.parametrize("method", ["hash", "scan"])
def test_minhash_misses_boundary_pairs_no_more_often_than_promised(method):
    # Each pair shares 12 of its 20 words, and no two pairs share any.
    texts = [
        " ".join(f"w{k}x{w}" for w in span)
        for k in range(300)
        for span in (range(16), range(4, 20))
    ]
    missed = promised = 0
    for seed in range(8):
        asked = {"method": method, "recall": 0.8, "seed": seed, "shingles": "words:1"}
        pairs = find_pairs(texts, text=True, threshold=0.6, **asked)
        missed, promised = missed + 300 - len(pairs), promised + (1 - pairs.report.recall) / 8

    assert promised <= 0.2
    assert 0 < missed <= stats.binom.ppf(0.9999, 8 * 300, promised)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: find_pairs(["a", 3], text=True), "Item 1 is a int"),
        (lambda: find_pairs("abc.npy", text=True, columns="a"), "columns applies to numbers"),
        (lambda: find_pairs(pd.DataFrame({"a": [1.5, 2]}), text="a"), "holds double, and not text"),
        (lambda: find_pairs(pd.DataFrame({"a": ["x"], "b": ["y"]}), text=True), "Say which"),
        (lambda: find_pairs(["a", "b"], text=True, metric="euclidean"), "jaccard or cosine"),
        (lambda: find_pairs(["a", "b"], text=True, shingles="5"), "Write it like words:5"),
        (lambda: find_pairs([[1], [2]], shingles="words:2"), "shingles applies to texts"),
        (lambda: find_network(["a", "b", "c"], text=True), "are texts"),
        (lambda: prune_features(["a", "b"], text=True, metric="cosine"), "are texts"),
        (lambda: find_clusters(["a", "b"], text=True, metric="cosine"), "are texts"),
        (lambda: ingest(["a", "b"], "unused.zarr", text=True), "holds numbers, and not text"),
    ],
)
def test_what_does_not_fit_texts_is_refused(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        call()
