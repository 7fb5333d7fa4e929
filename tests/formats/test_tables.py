import bz2
import gzip

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analysis.formats.cells import dates, numbers
from analysis.formats.chromosomes import normalise_chromosomes
from analysis.formats.dialect import MAX_LINE_LENGTH
from analysis.formats.tables import read_table
from analysis.runtime.errors import InputError

CLEAN = "id,group,value\n007,a b,1.5\n010,c,-0.25\n120,c,\n"
EXPECTED = pd.DataFrame({"id": ["007", "010", "120"], "group": ["a b", "c", "c"], "value": [1.5, -0.25, None]})
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "title": "Cohort export, May 2024\n\n" + CLEAN,
    "wide title": "Cohort,UKB,May\n" + CLEAN.replace("120,c,", "120,c,NA"),
    "padded title": "Cohort export,,\n,,\n" + CLEAN,
    "comments": "# made by a script\n##version=2\n#" + CLEAN,
    "empty rows": CLEAN.replace("\n010", "\n,,\n\n  \n010") + ",,\n\n",
    "stray spaces": CLEAN.replace(",", " , "),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "aligned": '  id  group  value\n 007  "a b"    1.5 \n 010      c  -0.25\n 120\tc NA\n',
    "r row names": '"id" "group" "value"\n"1" "007" "a b" 1.5\n"2" "010" "c" -0.25\n"3" "120" "c" NA\n',
    "repeated header": CLEAN.replace("\n010", "\nid,group,value\n010"),
    "totals": CLEAN + "Total,,1.25\n",
}


def written(tmp_path, content, name="table.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize("form", SAVED)
def test_text_as_people_save_it(tmp_path, form):
    pd.testing.assert_frame_equal(read_table(written(tmp_path, SAVED[form]), text_columns=["ID"]), EXPECTED)


@pytest.mark.parametrize("suffix", ["gz", "bgz", "bz2", "zst", "xlsx", "parquet"])
def test_containers(tmp_path, suffix):
    data, path = CLEAN.encode(), tmp_path / f"table.{suffix}"
    if suffix == "xlsx":
        EXPECTED.to_excel(path, index=False, startrow=2)
    elif suffix == "parquet":
        EXPECTED.astype({"group": "category"}).to_parquet(path)
    else:
        blocks = gzip.compress(data[:20]) + gzip.compress(data[20:])
        packed = {"gz": gzip.compress(data), "bgz": blocks, "bz2": bz2.compress(data)}
        path.write_bytes(packed.get(suffix) or pa.compress(data, "zstd", asbytes=True))
    pd.testing.assert_frame_equal(read_table(path, text_columns=["id"]), EXPECTED)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_ids_stored_as_numbers_gain_no_decimal_point(tmp_path, suffix):
    table, path = pd.DataFrame({"id": [1e10, 2003.0], "x": [1, 2]}), tmp_path / f"ids.{suffix}"
    table.to_excel(path, index=False) if suffix == "xlsx" else table.to_parquet(path)
    assert read_table(path, text_columns=["id"])["id"].tolist() == ["10000000000", "2003"]


@pytest.mark.parametrize("lost", [4, 8, 2000])
def test_a_truncated_gzip_is_noticed(tmp_path, lost):
    packed = gzip.compress(("id,x\n" + "".join(f"{i},{i * i}\n" for i in range(20_000))).encode())
    with pytest.raises(InputError, match="truncated"):
        read_table(written(tmp_path, packed[:-lost], "cut.csv.gz"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        (CLEAN + "130,c", "row 5 has 2 fields, not 3"),
        ("id,x,x\n1,2,3\n", "two different columns are named 'x'"),
        ("id,name\n1,Zoë\n".encode("latin-1"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("x" * (MAX_LINE_LENGTH + 1), "longer than the limit"),
        ("a,b\n" + "1,2\n" * 100 + "x" * (5 * MAX_LINE_LENGTH) + ",1\n", "longer than the limit"),
        (",".join(f"c{i}" for i in range(50_001)), "more than the limit"),
    ],
    ids=range(8),
)
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(written(tmp_path, content))


def test_commas_are_read_by_the_rest_of_the_table_or_refused(tmp_path):
    assert read_table(written(tmp_path, "n\tx\n1,234\t0.5\n"))["n"][0] == 1234
    assert read_table(written(tmp_path, "n\tx\n1,234\t0,5\n"))["n"][0] == 1.234
    assert read_table(written(tmp_path, "n\tx\n1.234\t0,5\n"))["n"][0] == 1234
    path = written(tmp_path, "n\tx\n1,234\t5\n")
    with pytest.raises(InputError, match="column 'n' holds '1,234' in data row 1, whose separator"):
        numbers(read_table(path)["n"], path)


def test_day_and_month_are_not_guessed(tmp_path):
    assert dates(pd.Series(["01/02/2020", "25/02/2020"]), tmp_path)[0] == pd.Timestamp("2020-02-01")
    assert dates(pd.Series(["01/02/2020", "02/25/2020"]), tmp_path)[0] == pd.Timestamp("2020-01-02")
    with pytest.raises(InputError, match="'01/02/2020'.*could be either"):
        dates(pd.Series(["01/02/2020"], name="date"), tmp_path)


def test_pitfall_11_chromosome_spellings():
    names = normalise_chromosomes(pd.Series(["chr1", "01", 1.0, "23", "chrX", "x", "chrM", "10", None]))
    assert names.fillna("?").tolist() == ["1", "1", "1", "X", "X", "X", "MT", "10", "?"]


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=5), st.sampled_from([",", ";", "\t", " ", "|"]))
def test_numbers_survive_any_delimiter(tmp_path_factory, values, delimiter):
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    table = pd.DataFrame({"id": [f"0{i}" for i in range(len(values))], "x": values})
    table.to_csv(path, sep=delimiter, index=False, decimal="," if delimiter == ";" else ".")
    assert read_table(path, text_columns=["id"]).to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize("title", ["Export", "Cohort export of May"])
def test_title_rows_are_passed_over_up_to_a_limit_that_the_error_names(tmp_path, title):
    pd.testing.assert_frame_equal(
        read_table(written(tmp_path, f"{title}\n" * 29 + CLEAN), text_columns=["id"]), EXPECTED
    )
    for count in (31, 200):
        with pytest.raises(InputError, match=f"{count} title rows .* limit of 29"):
            read_table(written(tmp_path, f"{title}\n" * count + CLEAN + "130,c,1\n" * 100))
