"""Files that are easy to read wrongly: each gives the right value, or a question."""

import io
import os
import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from novikov_opt.data.files import read_file


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv"):
        """A slash ends a line."""
        (tmp_path / name).write_text(text.replace("/", "\n") + "\n", "utf-8")
        return tmp_path / name

    return write


def table(**columns):
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="/")


STREAMS = {
    "delimited": "x,class\n" + "".join(f"{k}.5,{k % 2}\n" for k in range(20_000)),
    "libsvm": "".join(f"{k % 2} 1:{k}.5\n" for k in range(20_000)),
    "arff": "@attribute x real\n@attribute c {0,1}\n@data\n"
    + "".join(f"{k}.5,{k % 2}\n" for k in range(20_000)),
}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
@pytest.mark.parametrize("kind", STREAMS)
def test_a_pipe_gives_every_row(tmp_path, monkeypatch, kind):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[STREAMS[kind]], daemon=True).start()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(STREAMS[kind].encode())))
    for reading in (read_file(pipe), read_file("-")):
        assert (reading.X @ [1]).tolist() == [k + 0.5 for k in range(20_000)]
        assert reading.y.tolist() == [0, 1] * 10_000


SPELLINGS = [
    "01",
    "1",
    "x²",
    "x2",
    '5"',
    "5",
    "007",
    "1.1",
    "1.10",
    "2E3",
    "TRUE",
    "+",
    "-",
    "9" * 20,
    "9" * 19 + "8",
]


@given(
    labels=st.lists(st.sampled_from(SPELLINGS), min_size=2, max_size=4, unique=True),
    form=st.sampled_from(["rows", "columns", "xlsx", "apart"]),
)
def test_labels_stay_as_typed(tmp_path, labels, form):
    frame = pd.DataFrame({"x": np.arange(2 * len(labels)) + 0.5, "class": labels * 2})
    path, options = tmp_path / ("a.xlsx" if form == "xlsx" else "a.csv"), {}
    if form == "xlsx":
        frame.to_excel(path, index=False)
    elif form == "columns":
        frame.T.to_csv(path, header=False)
        options = {"samples_in_columns": True}
    else:
        (frame if form == "rows" else frame[["x"]]).to_csv(path, index=False)
    if form == "apart":
        frame[["class"]].to_csv(tmp_path / "y.csv", index=False)
        options = {"labels": tmp_path / "y.csv"}
    assert list(map(str, read_file(path, **options).y.tolist())) == labels * 2


@pytest.mark.parametrize(
    "typed, y",
    [
        (["+1", "-1"], [1, -1]),
        (["2.0", "10.0"], [2, 10]),
        (["2.000e+00", "1.000e+01"], [2, 10]),
        (["True", "False"], [True, False]),
        (["22.50", "8.40", "46.00"], [22.5, 8.4, 46.0]),
        (["1.10", "1.20"], ["1.10", "1.20"]),
        (["007", "008"], ["007", "008"]),
    ],
)
def test_plain_numbers_and_measurements_stay_numbers(write, typed, y):
    found = read_file(write(table(x=0.5, target=typed))).y.tolist()
    assert found == y and type(found[0]) is type(y[0])


def test_groups_stay_as_typed(write):
    path = write("x,batch,class/0.1,01,a/0.2,1,b/0.3,1,a")
    assert read_file(path, groups="batch").groups.tolist() == ["01", "1", "1"]


@pytest.mark.parametrize(
    "text, message",
    [
        (
            "sick,site,x/1,arm,0.3/1,ear,0.9/0,arm,0.4/0,ear,0.8",
            r"any of column 1 \(sick\), column 2.*label=",
        ),
        ("x,sick,site/0.3,1,arm/0.9,1,ear/0.4,0,arm/0.8,0,ear", "could be any of.*label="),
        ("name,x/Ann,0.3/Bo,0.9/Ann,0.4/Cy,0.8", "label="),
        ("sick,x,name/1,0.3,Ann/1,0.9,Bo/0,0.4,Ann/0,0.8,Cy", "label="),
        ("x,class/0.3,1/0.9,1.0/0.4,2", "one number in two ways: 1, 1.0"),
        ("w,h,class/mm,kg,/1.5,20,a/2.5,30,b", r"row 2 \(mm, kg, \) may be units"),
        ("w,h,class/[mm],[kg],-/1.5,20,a/2.5,30,b", "row 2 .* units"),
        ("name,w,class/p,1.5,0/q,2.5,1/r,3.5,1/Total,7.5,2", "row 5 holds totals"),
        ("w,h,class/1.5,2,a/2.5,3,b/3.5,4,b/7.5,9,", "row 5 holds totals"),
        ("w,h,class/1.5,2,1/2.5,3,0/3.5,4,1/7.5,9,2", "row 5 holds totals"),
        ("w,h,class/1.5,2,a/2.5,3,b/Mean,2.5,/SD,0.7,", "row 4 holds totals or a summary"),
        (
            table(account=np.arange(40) ** 2 % 997, x=0.5, label=[0, 1] * 20),
            r"\(account\) may be an identifier",
        ),
    ],
)
def test_two_readings_get_a_question(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_file(write(text))


@pytest.mark.parametrize("name", ["CustomerId", "customerID", "customer-id", "ID_customer", "uuid"])
def test_an_identifier_is_known_by_its_name(write, name):
    reading = read_file(write(f"{name},lipid,class/101,0.3,a/102,0.9,a/103,0.4,b/104,0.8,b"))
    assert reading.feature_names == ("lipid",)
    assert reading.cautions == (f"left out as an identifier: column 1 ({name})",)


@given(seed=st.integers(0, 10**6), classes=st.integers(2, 4))
def test_a_counter_and_a_copy_of_the_label_are_no_features(write, seed, classes):
    rng = np.random.default_rng(seed)
    codes, x = np.arange(20) % classes, rng.normal(size=20)
    columns = {
        "case": 500 + rng.permutation(20),
        "code": rng.permutation(9)[codes],
        "x": x,
        "kind": np.array([*"abcd"])[codes],
    }
    path = write(table(**{name: columns[name] for name in rng.permutation([*columns])}))
    reading = read_file(path)
    assert reading.feature_names == ("x",) and reading.y.tolist() == columns["kind"].tolist()
    assert "identifier" in str(reading.cautions) and "copy of the label" in str(reading.cautions)
    assert read_file(path, features="case,code").feature_names == ("case", "code")


def test_the_labels_copy_in_four_rows(write):
    reading = read_file(write("kind_code,kind,x/1,a,0.3/1,a,0.9/2,b,0.4/2,b,0.8"))
    assert (reading.feature_names, reading.y.tolist()) == (("x",), [*"aabb"])
    assert reading.cautions == ("left out as a copy of the label: column 1 (kind_code)",)


@pytest.mark.parametrize("bands", [4, 8, 40])
@pytest.mark.parametrize("corners", [("nm", "cm-1"), ("class", ""), ("0", "0")])
def test_two_axes_above_spectra_get_a_question(write, bands, corners):
    nm, X = 900 + 2.0 * np.arange(bands), np.random.default_rng(0).random((10, bands)).round(3)
    rows = [[corners[0], *nm], [corners[1], *(1e7 / nm).round(1)], *([k % 2, *x] for k, x in enumerate(X))]
    path = write("/".join(",".join(map(str, row)) for row in rows))
    with pytest.raises(ValueError, match="header="):
        read_file(path, 1)
    assert read_file(path, 1, header=2).X.tolist() == X.tolist()
    if bands == 40:
        with pytest.raises(ValueError, match="second header"):
            read_file(path, 1, header=1)


@given(
    seed=st.integers(0, 10**6),
    form=st.sampled_from(["s{}", "{}", "{:03}"]),
    heads=st.sampled_from([("ID", "sample"), ("specimen", "code"), ("case", "Case")]),
    index=st.booleans(),
    last=st.booleans(),
)
def test_labels_follow_their_identifiers_under_any_header(tmp_path, seed, form, heads, index, last):
    rng = np.random.default_rng(seed)
    ids, y = [form.format(k + 1) for k in range(12)], [*"abc"] * 4
    samples = pd.DataFrame({heads[0]: ids, "x": rng.normal(size=12)})
    labels = pd.DataFrame({heads[1]: ids, "kind": y}).sample(frac=1, random_state=seed, ignore_index=True)
    for frame, name in ((samples, "x.csv"), (labels, "y.csv")):
        frame.iloc[:, :: -1 if last else 1].to_csv(tmp_path / name, index=index)
    reading = read_file(tmp_path / "x.csv", labels=tmp_path / "y.csv")
    assert (reading.y.tolist(), reading.feature_names) == (y, ("x",))


@pytest.mark.parametrize(
    "labels, message",
    [
        ("code,kind/s3.txt,a/s1.txt,b/s2.txt,a", "lacks the sample s1"),
        ("ID,kind/s2,a/s1,b/s3,a/s2,b", "names a sample twice"),
    ],
)
def test_identifiers_that_do_not_match_are_not_passed_over(write, labels, message):
    with pytest.raises(ValueError, match=message):
        read_file(write("ID,x/s1,0.5/s2,0.7/s3,0.1"), labels=write(labels, "y.csv"))


def test_a_libsvm_file_keeps_the_trainings_base(write):
    def later(train, test, **options):
        first = read_file(write(train), **options)
        return read_file(write(test), expect=first.feature_names or first.X.shape[1], like=first.layout)

    with pytest.raises(ValueError, match=r"index 0 .* counted from 1"):
        later("1 1:3/-1 2:3", "1 0:1 1:3")
    reading = later("1 1:3/-1 2:3", "1 1:3 7:1")
    assert reading.X.toarray().tolist() == [[3, 0]] and "index 7" in reading.cautions[0]
    assert later("1 0:1 1:3/-1 2:3", "1 1:5", features="1:2").X.toarray().tolist() == [[5, 0]]
    assert later("class,a,b/p,0.5,1.5/q,1.5,0.5", "1 1:3 2:4").X.toarray().tolist() == [[3, 4]]


def test_libsvm_queries_are_groups(write):
    reading = read_file(write("1 qid:7 1:3/-1 qid:7 2:3 # qid:1/1 qid:9 1:1"))
    assert reading.groups.tolist() == [7, 7, 9] and reading.X.shape == (3, 2)
    with pytest.raises(ValueError, match="'qid' has 1 entries for 2 samples"):
        read_file(write("1 qid:7 1:3/-1 2:3"))


@given(seed=st.integers(0, 10**6), rows=st.integers(2, 6))
def test_a_precomputed_kernel_follows_its_serial_numbers(write, seed, rows):
    rng = np.random.default_rng(seed)
    points, chosen = rng.integers(1, 9, (6, 3)), rng.permutation(6)[:rows]
    K = points @ points.T

    def line(serial, values):
        return f"1 0:{serial} " + " ".join(f"{j}:{value}" for j, value in enumerate(values, 1))

    train = read_file(write("/".join(line(i + 1, K[i]) for i in chosen)))
    assert train.X.toarray().tolist() == K[np.ix_(chosen, chosen)].tolist()
    test = read_file(write(f"{line('?', K[0])}/{line(77, K[1])}"), expect=rows, like=train.layout)
    assert test.X.toarray().tolist() == K[:2, chosen].tolist()


ARFF = '@relation r/@attribute x real % size/@attribute\t"the y"\tnumeric/'
ARFF += "@attribute k {a, A, 'b c', \"5%\", 'd\\'e'}/@data/"


def test_arff_is_split_as_weka_splits_it(write):
    rows = "1,2,a % first/3\t4\tA/5, 6, \"b c\", {5}/% none/7 8 '5%' {0.5} % last/9,1,'d\\'e'"
    data = read_file(write(ARFF + rows, "a.arff")).dataset()
    assert data.X.tolist() == [[1, 2], [3, 4], [5, 6], [7, 8], [9, 1]] and data.names == ("x", "the y")
    assert data.y.tolist() == ["a", "A", "b c", "5%", "d'e"]
    assert data.weights.tolist() == [1, 1, 5, 0.5, 1]
    for row, message in [("1,2,z", "row 6 holds 'z'"), ("1,2", "row 6 has 2 values"), ("{0 1}", "sparse")]:
        with pytest.raises(ValueError, match=message):
            read_file(write(ARFF + row, "a.arff"))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "bsr"])
@pytest.mark.parametrize("kind", [sparse.coo_array, sparse.coo_matrix])
def test_every_sparse_matrix_of_scipy(tmp_path, form, kind):
    X = [[1, 0, 2], [0, 3, 0], [4, 0, 5], [0, 6, 0]]
    sparse.save_npz(tmp_path / "a.npz", kind(X).asformat(form))
    assert read_file(tmp_path / "a.npz", need_label=False).X.toarray().tolist() == X


def test_a_worksheets_header_may_have_line_breaks(tmp_path):
    frame = pd.DataFrame({"width\n(mm)": [1.5, 2.5], 'a\t"b"': [True, False], "class": ["p", "q"]})
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    reading = read_file(tmp_path / "a.xlsx")
    assert reading.X.tolist() == [[1.5, 1], [2.5, 0]] and reading.feature_names == tuple(frame.columns[:2])
