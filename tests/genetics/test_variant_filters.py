import numpy as np
import pandas as pd
from support.populations import sites, write

from analysis.genetics.variant_filters import centimorgans, check_variants, filter_variants


def test_pitfall_22_each_variant_gets_its_first_reason_and_only_some_bar_scoring():
    variants = pd.DataFrame(
        [
            ("1", 0.3, 0, np.nan, "kept", True),
            ("X", 0.001, 0, 1, "not on an autosome", True),
            ("1", 0.3, 0, 0.2, "low imputation quality", False),
            ("1", 0.3, 0, 1, "not in the variant list", True),
            ("1", 0.3, 0.2, 1, "too many missing calls", True),
            ("1", np.nan, 0, 1, "too many missing calls", True),
            ("22", 0.999, 0, 1, "rare", True),
            ("Y", 0.3, 0, 1, "not on an autosome", False),
        ],
        columns=["chrom", "alt_freq", "missing", "info", "expected", "counts"],
    )
    judged = filter_variants(variants, np.arange(8) != 3, min_maf=0.01, max_missing=0.05, min_info=0.8)
    assert judged["reason"].tolist() == variants["expected"].tolist()
    assert judged["scorable"].tolist() == variants["counts"].tolist()
    assert judged["keep"].tolist() == [True] + [False] * 7


def test_a_list_matches_by_rsid_and_on_the_same_build_by_position(tmp_path):
    variants = sites(3, 1).assign(rsid=["rs1", "rs8", "rs9"], pos=[10, 20, 30])
    genotypes = write(tmp_path / "g", np.ones((3, 2), np.int8), variants)
    wanted = pd.DataFrame({"rsid": ["rs1", None], "chrom": ["2", "1"], "pos": [30, 20]})

    def kept(**options):
        return check_variants(genotypes, np.arange(2), min_maf=0, max_missing=1, fewest_people=1, **options)["keep"]

    assert kept(wanted=wanted).tolist() == [True, True, False]
    assert kept(wanted=wanted, same_build=False).tolist() == [True, False, False]
    assert kept(wanted=wanted[["rsid"]]).tolist() == [True, False, False]


def test_a_map_is_interpolated_within_its_own_chromosomes():
    variants = pd.DataFrame({"chrom": ["1", "1", "2"], "pos": [150, 900, 150], "cm": np.nan})
    genetic_map = pd.DataFrame({"chrom": "1", "pos": [200, 100], "cm": [3.0, 1.0]})
    np.testing.assert_array_equal(centimorgans(variants, genetic_map), [2, 3, np.nan])
