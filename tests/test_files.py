import bz2
import gzip
import lzma
from string import ascii_letters

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from novikov_opt.data.files import read_dataset, read_file

CLEAN = "width,height,kind\n1.5,20,a\n2.5,30,b\n-3.25,45,a\n4,51,b\n"
X = [[1.5, 20], [2.5, 30], [-3.25, 45], [4, 51]]
BODY = CLEAN.partition("\n")[2]


@pytest.fixture
def write(tmp_path):
    def write(text, name="data.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   ").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "# " + CLEAN,
        "Sizes of 2024\n\n" + CLEAN,
        "Sizes,,\n# measured twice\n" + CLEAN,
        ",width,height,kind\n0,1.5,20,a\n1,2.5,30,b\n2,-3.25,45,a\n3,4,51,b\n",
        '"width" "height" "kind"\n"1" 1.5 20 "a"\n"2" 2.5 30 "b"\n"3" -3.25 45 "a"\n"4" 4 51 "b"\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(write, text):
    reading = read_file(write(text))
    assert reading.X.tolist() == X
    assert reading.y.tolist() == list("abab")
    assert reading.feature_names == ("width", "height")


@given(
    seed=st.integers(0, 10**6),
    width=st.integers(2, 12),
    marks=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", " .", "|."]),
    header=st.sampled_from(["none", "words", "wavelengths"]),
    label_first=st.booleans(),
    transposed=st.booleans(),
)
def test_what_was_written_is_read(tmp_path_factory, seed, width, marks, header, label_first, transposed):
    values = np.random.default_rng(seed).normal(size=(12, width)).round(5)
    names = [f"w{i}" if header == "words" else str(900 + 2 * i) for i in range(width)]
    frame = pd.DataFrame(values, columns=names).map(lambda value: str(value).replace(".", marks[1]))
    frame.insert(0 if label_first else width, "class", ["no", "yes"] * 6)
    path, named = tmp_path_factory.mktemp("files") / "data.txt", header != "none"
    (frame.T if transposed else frame).to_csv(
        path, sep=marks[0], header=named and not transposed, index=named and transposed
    )
    data = read_dataset(path, samples_in_columns=transposed)
    np.testing.assert_allclose(data.X, values, rtol=1e-14)
    assert data.y.tolist() == ["no", "yes"] * 6
    assert data.feature_names == (tuple(names) if named else None)


@pytest.mark.parametrize("suffix, library", [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text(write, suffix, library):
    assert read_dataset(write(library.compress(CLEAN.encode()), f"a.CSV.{suffix}")).X.tolist() == X


@pytest.mark.parametrize(
    "text, options, message",
    [
        (CLEAN.replace("30", ""), {}, r"row 3, column 2 \(height\) has a missing value"),
        ("\n" + CLEAN.replace("\n2.5", "\n\nlow"), {}, r"row 5, column 1 \(width\) holds 'low'"),
        (CLEAN.replace("45,a", "45,?"), {}, r"row 4, column 3 \(kind\) has a missing value"),
        (CLEAN.replace("45,a", "45,a,7"), {}, "row 4 has 4 cells"),
        (CLEAN + BODY * 20 + "1,2,a,4\n", {}, "line 86"),
        (CLEAN + "4.75,146,Total\n", {}, "row 6.*summary"),
        (BODY.replace("20", "x"), {}, "row 1 .* may be a header or a sample"),
        (BODY.replace("20", "?"), {}, "row 1, column 2 has a missing value"),
        ("a;class\n1,200;x\n3,400;y\n", {}, "decimals or thousands"),
        ("a,b,class\n1,5%,x\n2,6%,y\n", {}, "holds '5%'"),
        ("0,1.5,1\n1,2.5,0\n0,0.5,0\n1,3.5,1\n", {}, "any of column 1, column 3"),
        ("sex,age,ill\nm,31,0\nf,45,1\nm,52,1\nf,28,0\n", {}, r"any of column 1 \(sex\), column 3"),
        (CLEAN, {"label": "sort"}, "no column is named 'sort'; the names are width, height, kind"),
        (CLEAN, {"label": 0}, "positions run from 1 to 3"),
        (CLEAN, {"expect": ["width", "depth"]}, "'depth' is missing"),
        (CLEAN, {"format": "xlsx"}, "not a zip file"),
        (CLEAN, {"format": "npz"}, "not a zip file"),
        (CLEAN.replace("kind", "größe").encode("cp1252"), {}, "pass encoding="),
        ("1 1:2\n-1 2:x\n", {}, "row 2 is not"),
        ("a,b\n", {}, "no samples"),
        ("", {}, "no data"),
    ],
)
def test_a_mistake_gets_one_line_with_its_cause(write, text, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        read_dataset(write(text), **options)
    assert "data.csv" in str(caught.value) and "\n" not in str(caught.value)


def test_columns_are_chosen_by_name_position_threshold_and_range(write):
    path = write("id,fat,site,900,902,904,906,908\n7,25,p,1,3,2,5,4\n8,20,q,2,1,4,3,5\n")
    with pytest.warns(UserWarning, match=r"left out as an identifier: column 1 \(id\)"):
        data = read_dataset(path, "FAT > 20", groups="site")
    assert (data.y.tolist(), data.groups.tolist()) == ([1, 0], ["p", "q"])
    assert data.positions.tolist() == [900, 902, 904, 906, 908]
    assert read_dataset(path, 3, features="902:906,fat").X.tolist() == [[3, 2, 5, 25], [1, 4, 3, 20]]
    assert read_file(path, -6, features=[4]).account.splitlines()[:5] == [
        "format: delimited",
        "separator: ','",
        "header: row 1",
        "decimal mark: '.'",
        "label: column 3 (site), as asked",
    ]


def test_wavelengths_over_rising_counts_are_no_sample(write):
    rows = np.array([np.arange(500, 508), *np.geomspace([100, 300, 200], [900, 800, 990], 8).T.round()])
    reading = read_file(write("\n".join(",".join(map(str, row)) for row in rows)), need_label=False)
    assert reading.X[:, 0].tolist() == [100, 300, 200] and reading.feature_names[0] == "500.0"


def test_spellings_of_one_class_are_joined_or_reported(write):
    assert read_dataset(write("a,class\n1,é\n2,e\u0301 \n3,b\n")).y.tolist() == ["é", "é", "b"]
    with pytest.warns(UserWarning, match="one class: dry feed and Dry Feed"):
        data = read_dataset(write("a,class\n1,Dry Feed\n2,dry  feed\n3,dry\xa0feed\n4,hay\n"))
    assert data.y.tolist() == ["dry feed"] * 3 + ["hay"]
    for labels in (["AA", "Aa", "aa"], list(ascii_letters)):
        with pytest.warns(UserWarning, match="two classes"):
            assert (
                read_dataset(write("a,class\n" + "".join(f"0.5,{y}\n" for y in labels))).y.tolist() == labels
            )


def test_labels_in_a_second_file_follow_the_identifier_or_the_order(write):
    path = write("ID,a\ns1,1.5\ns2,2.5\ns3,0.5\n")
    assert read_file(path, labels=write("ID;kind\ns3;z\ns1;x\ns2;y\n", "y.csv")).y.tolist() == list("xyz")
    assert read_file(path, labels=write("kind\nx\ny\nx\n", "y.csv")).y.tolist() == list("xyx")
    with pytest.raises(ValueError, match="2 labels for 3 samples"):
        read_file(path, labels=write("1\n-1\n", "y.csv"))
    with pytest.raises(ValueError, match="lacks the sample s2"):
        read_file(path, labels=write("ID,kind\ns1,x\ns3,y\ns4,x\n", "y.csv"))


@pytest.mark.parametrize(
    "text, y",
    [
        ("Height,extra,width\n20,0.1,1.5\n30,0.2,2.5\n45,0.3,-3.25\n51,0.4,4\n", None),
        (BODY.replace(",a", "").replace(",b", ""), None),
        (BODY.replace("a", "0").replace("b", "1"), [0, 1, 0, 1]),
        (CLEAN, list("abab")),
        (CLEAN.replace(",a", ",").replace(",b", ","), None),
        (CLEAN.replace("45,a", "45,"), None),
    ],
)
def test_a_file_to_predict_gives_the_training_columns(write, text, y):
    reading = read_file(write(text), need_label=False, expect=["width", "height"])
    assert reading.X.tolist() == X
    assert (reading.y if y is None else reading.y.tolist()) == y


def test_one_spectrum_to_predict_keeps_its_header_and_has_no_label(write):
    reading = read_file(write("ID,852,850.0\nn1,2.5,1.5\n"), need_label=False, expect=["850", "852"])
    assert (reading.X.tolist(), reading.y) == ([[1.5, 2.5]], None)
    assert read_file(write("850,852\n1,2\n"), need_label=False, expect=["850", "852"]).X.tolist() == [[1, 2]]


def test_a_libsvm_test_file_keeps_the_training_indices(write):
    test = write("-1\n+1 2:5 # a note\n", "test")
    assert read_file(test, expect=3).X.toarray().tolist() == [[0, 0, 0], [0, 5, 0]]
    names = read_file(write("1 0:1 3:2\n", "train")).feature_names
    assert read_file(test, expect=names).X.toarray().tolist() == [[0, 0, 0, 0], [0, 0, 5, 0]]


def test_arff(write):
    head = (
        "% sizes\n@RELATION r\n@attribute 'the width' real\n@ATTRIBUTE h numeric\n@attribute k {'a, c',b}\n"
    )
    data = read_dataset(write(head + "@DATA\n1.5,20,'a, c'\n% more\n2.5, 30, b\n", "a.arff"))
    assert (data.X.tolist(), data.y.tolist(), data.names) == (X[:2], ["a, c", "b"], ("the width", "h"))
    with pytest.raises(ValueError, match=r"row 8, column 2 \(h\) has a missing value"):
        read_dataset(write(head + "@data\n1,2,b\n1,?,b\n", "a.arff"))


def test_npz_is_read_without_pickle(tmp_path, write):
    path = tmp_path / "a.npz"
    np.savez(path, X=X, y=list("abab"), feature_names=["w", "h"])
    data = read_dataset(path, features="h")
    assert (data.X.ravel().tolist(), data.y.tolist(), data.names) == ([20, 30, 45, 51], list("abab"), ("h",))
    sparse.save_npz(path, sparse.csr_array(X))
    assert read_dataset(path, labels=write("1\n2\n1\n2\n")).X.toarray().tolist() == X
    np.savez(path, X=X, y=np.array(list("abab"), dtype=object))
    with pytest.raises(ValueError, match="pickle"):
        read_dataset(path)


def test_a_worksheet_keeps_its_row_numbers(tmp_path):
    frame = pd.DataFrame(X, columns=["width", "height"]).assign(kind=list("abab"))
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    assert read_dataset(tmp_path / "a.xlsx").X.tolist() == X
    frame.replace(30, None).to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    with pytest.raises(ValueError, match=r"row 5, column 3 \(height\)"):
        read_dataset(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    "name, options, shape, classes, first",
    [
        ("heart_scale/heart_scale", {}, (270, 13), 2, 0.708333),
        ("w8a/w8a.xz", {}, (49749, 300), 2, 0),
        ("svmguide3/svmguide3.t", {}, (41, 22), 1, 0.3828499),
        ("arcene/arcene_train.data.xz", {"labels": "arcene/arcene_train.labels"}, (100, 10000), 2, 0),
        ("magic/magic04.data.xz", {}, (19020, 10), 2, 28.7967),
        ("spambase/spambase.data.xz", {}, (4601, 57), 2, 0),
        ("usps/zip.test.xz", {}, (2007, 256), 10, -1),
        ("pendigits/pendigits.tra.xz", {}, (7494, 16), 10, 47),
        ("phoneme/phoneme.csv.xz", {"groups": "speaker"}, (4509, 256), 5, 9.8577),
        ("tecator/tecator215.csv", {"label": "Fat>20"}, (215, 100), 2, 2.61776),
        ("tablets_nir/Tablets.txt.xz", {}, (130, 404), 2, 2.19294357299805),
        ("sonar/sonar.csv", {}, (208, 60), 2, 0.02),
        ("mfeat/mfeat-mor.csv", {"label": -1}, (2000, 6), 10, 1),
        ("mfeat/mfeat-pix.csv.xz", {"label": -1}, (2000, 240), 10, 0),
        ("ucr_Coffee/Coffee_TRAIN.tsv", {}, (28, 286), 2, -0.51841899),
        ("wild_drybean/Dry_Bean_Dataset.csv.xz", {}, (13611, 16), 7, 28395),
        ("wild_leaves_nir/nir_data.csv.xz", {"label": "SP1"}, (48, 1557), 2, 0.2776265),
        ("wild_gunpoint_formats/GunPoint_TRAIN.ts", {}, (50, 150), 2, -0.6478854),
        ("wild_gunpoint_formats/GunPoint_TRAIN.arff", {}, (50, 150), 2, -0.6478854),
        ("wild_gunpoint_formats/GunPoint_TRAIN.txt", {}, (50, 150), 2, -0.6478854),
    ],
)
def test_real_files(real_data, monkeypatch, name, options, shape, classes, first):
    monkeypatch.chdir(real_data)
    data = read_file(name, **options).dataset()
    assert (data.X.shape, len(data.classes)) == (shape, classes)
    assert data.X[0, 0] == pytest.approx(first, rel=1e-12)


def test_real_spectra_in_columns(real_data):
    path = real_data / "wild_coffee_ftir" / "FTIR_Spectra_instant_coffee.csv"
    data = read_file(path, samples_in_columns=True).dataset()
    assert (data.X.shape, data.positions[0]) == ((56, 286), 810.548)
    assert data.y.tolist() == ["Arabica"] * 29 + ["Robusta"] * 27
    with pytest.raises(ValueError, match="samples_in_columns"):
        read_file(path)


def test_real_spectra_with_labels_apart(real_data):
    folder = real_data / "wild_datspir"
    text = read_file(folder / "datspir_X.csv", "Type", labels=folder / "datspir_M.csv")
    book = read_file(folder / "datspir.xlsx", "Type", sheet="X", labels_sheet="M")
    assert text.X.shape == (12, 700) and text.y.tolist().count("Forage") == 7
    assert (text.y.tolist(), text.feature_names) == (book.y.tolist(), book.feature_names)
    np.testing.assert_allclose(text.X, book.X, atol=1e-6)
    with pytest.raises(ValueError, match="sheet= one of X, Y, M"):
        read_file(folder / "datspir.xlsx")
