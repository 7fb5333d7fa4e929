import pandas as pd
import pytest

from analysis.formats.records import read_diagnoses, read_measurements, read_phecode_map
from analysis.runtime.errors import InputError


def coded(records):
    return sorted(records.dropna(subset="code")[["id", "code", "version"]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "cell",
    [
        "E119|I251",
        "E11.9; I25.1",
        "E119,I251",
        "E119 I251",
        "['E119', 'I251']",
        '"[""E119"",""I251""]"',
        "E11.9 Without complications|I25.1 Atherosclerotic heart disease, native",
    ],
)
@pytest.mark.parametrize("columns", [{}, {"code": "p41270"}])
def test_a_list_of_codes_gives_a_record_for_each_with_its_own_date(file, cell, columns):
    text = f"eid\tp41270\tp41280_a0\tp41280_a1\n1\t{cell}\t2001-01-01\t2002-02-02\n2\t\t\t\n3\tJ45\t2003-03-03\t"
    records = read_diagnoses(file(text), columns)
    assert coded(records) == [("1", "E119", 10), ("1", "I251", 10), ("3", "J45", 10)]
    assert records["date"].dt.year.fillna(0).tolist() == [2001, 2002, 0, 2003]
    assert records["id"].tolist() == ["1", "1", "2", "3"]


def test_uk_biobanks_older_export_has_a_column_for_each_code(file):
    text = (
        "eid,41270-0.0,41270-0.1,41271-0.0,41280-0.0,41280-0.1\n1,E119,I251,,2001-01-01,2002-02-02\n2,,,4140,,\n3,,,,,"
    )
    records = read_diagnoses(file(text), {})
    assert coded(records) == [("1", "E119", 10), ("1", "I251", 10), ("2", "4140", 9)]
    assert records.set_index("code")["date"]["I251"] == pd.Timestamp("2002-02-02")
    assert set(records["id"]) == {"1", "2", "3"}


@pytest.mark.parametrize("columns", [{}, {"code": "diag_icd10"}, {"icd9": "diag_icd9", "icd10": "diag_icd10"}])
def test_a_column_for_each_version(file, columns):
    records = read_diagnoses(file("eid,ins_index,diag_icd9,diag_icd10\n1,0,V458,\n2,0,,V458"), columns)
    assert coded(records) == [("1", "V458", 9), ("2", "V458", 10)]


def test_codes_that_run_together_are_refused_and_decimal_commas_are_not_lists(file):
    with pytest.raises(InputError, match="separate several codes with"):
        read_diagnoses(file("id,code\n1,E119/I251\n2,J45"), {})
    assert coded(read_diagnoses(file("id;code\n1;414,01\n2;I25,1"), {})) == [("1", "41401", 9), ("2", "I251", 10)]


def test_omop_source_units_serve_where_there_is_no_standard_one(file):
    head = "person_id,measurement_concept_id,value_as_number,unit_source_value"
    assert read_measurements(file(f"{head}\n1,7,116,mg/dL\n2,7,3.0,mmol/L"), {})["unit"].tolist() == ["mg/dL", "mmol/L"]
    both = f"{head},unit_concept_name\n1,7,116,258797006,milligram per deciliter\n2,7,3,mmol/L,No matching concept"
    assert read_measurements(file(both), {})["unit"].tolist() == ["milligram per deciliter", "mmol/L"]


def test_the_phewas_catalogs_map(file):
    found = read_phecode_map(file("ICD10,PHECODE,Exl. Phecodes,Excl. Phenotypes\nE11.9,250.2,249-250.99,DIABETES"))
    assert found.to_numpy().tolist() == [["E119", 10, "250.2"], ["E119", 10, "250"]]
    with pytest.raises(InputError, match="no column holds the code; name it `code`"):
        read_phecode_map(file("dx,phecode\nE11.9,250.2"))
