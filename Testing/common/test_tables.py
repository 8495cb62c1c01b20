"""Tables as people save them."""

import contextlib
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from LVCommon.errors import InputError
from LVCommon.files.tables import read_table, write_table


def read(folder, text, encoding="utf-8"):
    path = folder / "tablé.csv"
    path.write_bytes(text.encode(encoding))
    table = read_table(path, ["label"])
    return table.text("label"), table.numbers("time_ms", optional=True), table.points()


@pytest.mark.parametrize(
    "text",
    [
        "label,time_ms,l,p,s\nÅ,40,1.5,-2,3\n",
        "label,time_ms,l,p,s\nÅ,40,1.5,\N{MINUS SIGN}2,3\n",
        "label;time_ms;l;p;s\r\nÅ;40;1,5;-2;3\r\n",
        "\ufeffLabel\tTime (ms)\tL [mm]\tP [mm]\tS [mm]\nÅ\t40\t1.5\t\N{MINUS SIGN}2\t3e0",
        "My markers, second try\n\n label , time_ms , R , A , S , note\n,,,,,\n Å , 40 , -1.5 , 2 , 3 , x\n\n",
        'sep=,\n"s","p","l","label","time_ms",\n# checked\n"3","-2","1,5","Å","40",\ns,p,l,label,time_ms,\n',
    ],
)
def test_every_way_of_saving_gives_the_same_values(tmp_path, text):
    labels, times, points = read(tmp_path, text)
    assert (labels, times.tolist(), points.tolist()) == (["Å"], [40], [[1.5, -2, 3]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column 'label'"),
        ("label,l,p,s\n", "no rows"),
        ("label,x,y,z\na,1,2,3", "l,p,s or r,a,s"),
        ("label,l,a,s\na,1,2,3", "l,p,s or r,a,s"),
        ("label,l,p,s\na,1,NaN,3", "line 2: 'NaN'"),
        ("label,l,p,s\na,1,1e999,3", "line 2: '1e999'"),
        ("label,l,p,s\na,1,2", "line 2"),
        ("l,p,s,label\n1,2,3,a\n#REF!,,,", "line 3"),
        ("label,l,p,s\na,1,5,2,5,3,5", "decimal commas"),
        ("label;time_ms;l;p;s\na;1,200;1.5;2;3", "thousands"),
        ("label,time,l,p,s\na,0.04,1,2,3", "Name it 'time_ms'"),
        ("label,l,p,s,s\na,1,2,3,4", "two columns"),
    ],
)
def test_ambiguous_or_broken_tables_name_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_label_with_a_point_does_not_forbid_decimal_commas(tmp_path):
    labels, _, points = read(tmp_path, "label;l;p;s\n1.1;1,5;2;3\n")
    assert (labels, points.tolist()) == (["1.1"], [[1.5, 2, 3]])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_table_may_be_in_the_encodings_of_windows(tmp_path, encoding):
    labels, times, points = read(tmp_path, "label;time_ms;l;p;s\r\nHöhle\xa0à;1\xa0040;\xa01,5;2;3\r\n", encoding)
    assert (labels, times.tolist(), points.tolist()) == (["Höhle à"], [1040], [[1.5, 2, 3]])


@pytest.mark.parametrize(("member", "message"), [("xl/workbook.xml", "Save the sheet as CSV"), ("a.csv", "Unpack it")])
def test_a_workbook_or_an_archive_is_called_what_it_is(tmp_path, member, message):
    with zipfile.ZipFile(tmp_path / "table", "w") as archive:
        archive.writestr(member, "label,l,p,s")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "table", ["label"])


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("label,l,p,s\na,1,2,3\nb,3,2,1\nMean,7,2,2", ["a", "b", "Mean"]),
        ("label,l,p,s\na,1,2,3\nb,3,2,1\nMean,7,2,2\nTotal,11,6,6", ["a", "b", "Mean"]),
        ("label,l,p,s\nMean,1,2,3", ["Mean"]),
        ("label,file,rr_ms\na,a.csv,800\nMean,m.csv,", ["a", "Mean"]),
        ("label,file,rr_ms\na,a.csv,800\nb,b.csv,901\nMean,,850", ["a", "b"]),
        ("label,l,p,s\na,1,2,3\nb,2,2,1\nc,2,2,1\nMean,1.67,2,1.7", ["a", "b", "c"]),
    ],
)
def test_a_last_row_named_mean_is_data_unless_it_is_a_summary(tmp_path, text, labels):
    (tmp_path / "table.csv").write_text(text)
    assert read_table(tmp_path / "table.csv", ["label"]).text("label") == labels


def test_formulas_stay_text_and_read_back_unchanged(tmp_path):
    labels = ["=1+1", "-a", "@b", "'=c", 'say "d", e']
    write_table(tmp_path / "out.csv", ["label", "value"], [(label, -1.5) for label in labels])
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "'=1+1,-1.5"
    assert read_table(tmp_path / "out.csv", ["label"]).text("label") == labels


@given(st.text(alphabet='label,;\t\n\r"\x00#.-1e ps', max_size=60))
def test_any_text_gives_finite_points_or_a_message(tmp_path_factory, text):
    with contextlib.suppress(InputError):
        assert np.isfinite(read(tmp_path_factory.mktemp("fuzz"), "label,l,p,s\na,1,2,3" + text)[2]).all()


@pytest.mark.parametrize("late", ['"1,840"', "1.840"])
def test_a_thousands_separator_is_not_taken_for_a_decimal_mark(tmp_path, late):
    (tmp_path / "peaks.csv").write_text(f"beat,time_ms\n1,120\n2,985\n3,{late}\n")
    with pytest.raises(InputError, match=r"line 4.*thousands"):
        read_table(tmp_path / "peaks.csv", ["time_ms"]).numbers("time_ms")
    (tmp_path / "frames.csv").write_text("time_ms\n1.840\n120.500\n985\n")
    assert read_table(tmp_path / "frames.csv", ["time_ms"]).numbers("time_ms").tolist() == [1.84, 120.5, 985]


@pytest.mark.parametrize("footer", ["Total,40,3,4,5", ",,,,\nMean:,40,3,4,5\nSD,#DIV/0!,,,\nmax,1,1,1,1", ",Sum,3,4,5"])
def test_a_spreadsheets_summary_is_no_row(tmp_path, footer):
    assert read(tmp_path, f"label,time_ms,l,p,s\na,40,3,4,5\n{footer}\n")[0] == ["a"]


@pytest.mark.parametrize("labels", [["a", "max"], ["mean", "a"], ["mean", "mean"]])
def test_labels_that_only_resemble_a_summary_are_kept(tmp_path, labels):
    assert read(tmp_path, "label,l,p,s\n" + "".join(f"{label},1,2,3\n" for label in labels))[0] == labels


@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A", "#NAME?", "#NV", "#¡VALOR!"])
def test_a_spreadsheets_error_is_no_comment(tmp_path, error):
    (tmp_path / "peaks.csv").write_text(f"time_ms\n# checked\n120\n{error}\n", encoding="utf-8")
    with pytest.raises(InputError, match="line 4"):
        read_table(tmp_path / "peaks.csv", ["time_ms"]).numbers("time_ms")


def test_points_that_slicer_exports_as_undefined_are_left_out(tmp_path):
    (tmp_path / "points.csv").write_text("label,r,a,s,defined,selected\nF-1,1,2,3,1,1\nF-2,0,0,0,0,1\n")
    assert read_table(tmp_path / "points.csv", ["label"]).points().tolist() == [[-1, -2, 3]]
