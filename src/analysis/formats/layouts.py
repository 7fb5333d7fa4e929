"""This module lists the known layouts of GWAS and weight files, and matches a header to one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from analysis.formats.columns import column_key, find_column, listing, require_column
from analysis.runtime.errors import InputError, suggestion

DeclaredColumns = Mapping[str, str | None]

# The spellings of each role, best first. Letter case and punctuation do not count.
_TABLE = {
    "chrom": "chrom chromosome chr chr_name chr_id hg19chrc hg18chr chrom_b37 chrom_b38",
    "pos": "pos base_pair_location chr_position position bp pos_b37 pos_b38 pos_hg19 pos_hg38 bp_hg19 bp_hg38 "
    "position_grch37 position_grch38 base_pair genpos",
    "rsid": "rsid rsids rs_number rs rs_id",
    "marker": "snp markername snpid markerid variant_id id marker variant varid cptid snp_name",
    "effect_allele": "effect_allele ea tested_allele coded_allele risk_allele inc_allele allele",
    "other_allele": "other_allele non_effect_allele nea oa non_coded_allele dec_allele omitted ax",
    "minor_allele": "minor_allele",
    "ref": "ref reference_allele ref_allele",
    "alt": "alt alternate_allele alt_allele alt1",
    "alleles": "ref/alt",
    "strand": "strand",
    "beta": "beta b effect effect_size es log_or log_odds metal_effect inv_var_meta_beta all_inv_var_meta_beta",
    "odds_ratio": "odds_ratio or hazard_ratio hr",
    "se": "se standard_error stderr sebeta log(or)_se effect_size_sd metal_stderr inv_var_meta_sebeta "
    "all_inv_var_meta_sebeta beta_se",
    "ci_lower": "ci_lower l95 or_95l beta_95l or_lower lower_ci",
    "ci_upper": "ci_upper u95 or_95u beta_95u or_upper upper_ci",
    "ci": "ci",
    "z": "z zscore z_stat ez",
    "neg_log10_p": "neg_log10_p neg_log_10_p_value neglog10_pval log10p mlogp mlog10p lp pvalue_neg_log10 log(p) "
    "minus_log10_pval",
    "p": "p p_value pval p_bolt_lmm p_bolt_lmm_inf metal_pvalue inv_var_meta_p all_inv_var_meta_p",
    "eaf": "eaf effect_allele_frequency effect_allele_freq freq_effect allelefrequency_effect freq frq af",
    "maf": "maf minor_allele_frequency minor_af impmaf",
    "info": "info imputation_info rsq r2hat mach_r2 si impinfo info_score",
    "n": "n n_samples num_samples sample_size obs_ct nmiss n_total total_n total_sample_size "
    "n_complete_samples ss weight",
    "n_eff": "n_eff n_effective effective_n",
    "n_eff_half": "neff_half neffdiv2",
    "cases": "n_cases n_case ncas nca case_n num_cases cases nc case_ct",
    "controls": "n_controls n_control n_ctrl ncon nco control_n num_controls controls ctrl_ct",
    "test": "test",
    "error": "errcode",
    "low_confidence": "low_confidence low_confidence_variant",
    "weight": "effect_weight weight",
    "dosage_0_weight": "dosage_0_weight",
    "dosage_1_weight": "dosage_1_weight",
    "dosage_2_weight": "dosage_2_weight",
}
SPELLINGS = {role: tuple(spellings.split()) for role, spellings in _TABLE.items()}

# Frequencies that name an allele column: they are the effect allele's only if that column is the effect allele.
FREQUENCY_OF = {
    "a1": ("a1_freq", "af1", "freq1", "a1_frq", "freq_a1", "fcon", "f_u"),
    "al1": ("freq1",),
    "allele1": ("a1_freq", "freq1", "af_allele1"),
    "allele2": ("af_allele2", "a2_freq", "freq2"),
    "a2": ("a2_freq", "af2", "freq2", "freq_a2"),
    "alt": ("af_alt", "pooled_alt_af", "alt_freq", "alt_af", "all_meta_af"),
}

_PARTNERS = {
    "a1": ("a2", "a0"), "a2": ("a1",), "a0": ("a1",), "al1": ("al2",), "al2": ("al1",),
    "allele0": ("allele1",), "allele1": ("allele0", "allele2"), "allele2": ("allele1",),
}  # fmt: skip
_SIGNED_ROLES = ("beta", "odds_ratio", "z", "weight", "eaf")


@dataclass(frozen=True)
class Layout:
    """A layout is the columns that one program or study writes.

    A header fits if it has every column of `signature` and none of `without`, and opens with `starts`. In all of
    these and in `effect_allele`, `a|b` means either column. `columns` gives the only spellings of a role, or none;
    other roles take the usual ones. A `general` layout is a custom of the field, and gives way to any other unless
    that one names it as a `rival`.
    """

    name: str
    title: str
    signature: str
    effect_allele: str
    source: str
    columns: Mapping[str, str] = field(default_factory=dict)
    without: str = ""
    starts: str = ""
    general: bool = False
    rival: str = ""
    allele_in_id: str = ""  # `first` or `last`, where the column of the effect allele holds IDs such as 1:100:A:G
    headless: tuple[str, ...] = ()  # the names of the columns, where the file has no header

    def fits(self, names: list[str]) -> bool:
        return (
            bool(self.signature)
            and names[: len(self.starts.split())] == self.starts.split()
            and all(_find(names, term) for term in (*self.signature.split(), self.effect_allele))
            and not any(_find(names, term) for term in self.without.split())
        )

    def column(self, role: str, names: list[str]) -> str | None:
        """Return the column that this layout itself names for a role."""
        return _find(names, self.effect_allele if role == "effect_allele" else self.columns.get(role, ""))


_NAMED = "|".join(SPELLINGS["effect_allele"])
_HARMONISED = {
    "chrom": "hm_chrom", "pos": "hm_pos", "rsid": "hm_rsid", "other_allele": "hm_other_allele", "beta": "hm_beta",
    "odds_ratio": "hm_odds_ratio", "ci_lower": "hm_ci_lower", "ci_upper": "hm_ci_upper", "z": "hm_z",
    "eaf": "hm_effect_allele_frequency",
}  # fmt: skip
_MTAG = {"beta": "mtag_beta", "se": "mtag_se", "z": "mtag_z", "p": "mtag_pval", "eaf": "FRQ|meta_freq"}
_GLGC_META = {"beta": "METAL_Effect", "se": "METAL_StdErr", "p": "METAL_Pvalue", "neg_log10_p": ""}

# fmt: off
GWAS_LAYOUTS = (
    Layout("gwas-ssf", "GWAS-SSF, of the GWAS Catalog", "chromosome base_pair_location", "effect_allele",
           "The standard's example; Catalog files"),
    Layout("gwas-catalog-hm", "The GWAS Catalog's older harmonised files", "hm_beta|hm_odds_ratio|hm_z",
           "hm_effect_allele", "A Catalog file", _HARMONISED),
    Layout("gwas-vcf", "GWAS-VCF, of OpenGWAS", "REF FILTER INFO FORMAT", "ALT", "Two OpenGWAS files"),
    Layout("plink2", "PLINK 2 --glm", "REF ALT|ALT1 OBS_CT", "A1", "The program's output"),
    Layout("plink1", "PLINK 1.9 --assoc, --linear and --logistic", "SNP BP NMISS|F_U", "A1", "The program's output"),
    Layout("fastgwa", "GCTA fastGWA", "SNP A2 AF1", "A1", "A UK Biobank file"),
    Layout("bolt-lmm", "BOLT-LMM", "ALLELE0 P_BOLT_LMM_INF|P_BOLT_LMM|P_LINREG", "ALLELE1", "The program's output"),
    Layout("regenie", "REGENIE", "ALLELE0 GENPOS LOG10P", "ALLELE1", "The program's output"),
    Layout("saige", "SAIGE, also in BioBank Japan's files", "Allele1 AF_Allele2|AC_Allele2", "Allele2",
           "The program's output, old and new", {"info": "imputationInfo|Rsq|info"}),
    Layout("metal", "METAL", "MarkerName|Freq1 Effect|Zscore|Direction", "Allele1", "The program's output"),
    Layout("gwama", "GWAMA", "rs_number other_allele", "reference_allele", "Its manual"),
    Layout("mtag", "MTAG", "mtag_beta mtag_se", "A1", "Its source, `mtag.py`", _MTAG),
    Layout("mungesumstats", "MungeSumstats", "P|LP|SE|Z|FRQ", "A2", "Its vignette and source",
           starts="SNP CHR BP A1 A2", without="mtag_beta", rival="a1"),
    Layout("daner", "PGC daner", "FRQ_A_* FRQ_U_*", "A1", "LDSC's example file"),
    Layout("pgc", "PGC's VCF-like tables", "FCAS FCON", "A1", "Public scripts that read it"),
    Layout("neale", "The Neale lab's UK Biobank results", "minor_allele n_complete_samples ytx", "variant",
           "Its README and export script", allele_in_id="last"),
    Layout("pan-ukb", "Pan-UKB", "ref beta_meta|beta_AFR|beta_AMR|beta_CSA|beta_EAS|beta_EUR|beta_MID", "alt",
           "Public scripts that read it", without="beta"),
    Layout("finngen", "FinnGen", "ref sebeta mlogp af_alt", "alt", "A FinnGen file"),
    Layout("glgc", "GLGC, one ancestry", "REF POOLED_ALT_AF", "ALT", "Public scripts that read it",
           without="METAL_Effect"),
    Layout("glgc-meta", "GLGC, across ancestries", "REF METAL_Effect", "ALT", "Public scripts that read it",
           _GLGC_META),
    Layout("mvp", "Million Veteran Program", "SNP_ID ref alt num_samples", "ea", "Public scripts that read it",
           {"info": "r2"}),
    Layout("decode", "deCODE's proteins", "otherAllele Name ImpMAF", "effectAllele", "Public scripts that read it",
           {"marker": "Name"}),
    Layout("decode-a1", "deCODE's other studies", "A0 Beta-A1|OR-A1", "A1", "Public scripts that read it",
           {"beta": "Beta-A1", "odds_ratio": "OR-A1"}),
)
WEIGHT_LAYOUTS = (
    Layout("pgs-catalog", "PGS Catalog, formats 1 and 2; OmicsPred; pgsc_calc", "effect_weight|dosage_0_weight",
           "effect_allele", "Catalog files", {"weight": "effect_weight"}),
    Layout("plink-score", "PLINK --score input without a header; eMERGE", "", "allele", "eMERGE's files",
           headless=("id", "allele", "weight")),
    Layout("prscs", "PRS-CS and PRS-CSx", "", "A1", "PRS-CSx's README and source",
           headless=("chrom", "rsid", "pos", "A1", "A2", "weight")),
    Layout("ldpred2", "LDpred2, as bigsnpr's matched table with a column of weights", "a0 beta_se|_NUM_ID_", "a1",
           "bigsnpr's vignette and `snp_match`"),
    Layout("gctb", "GCTB's .snpRes", "Name A1Effect", "A1", "Public scripts that read it",
           {"marker": "Name", "weight": "A1Effect", "eaf": "A1Frq"}),
    Layout("sbayesrc", "SBayesRC", "SNP BETA PIP BETAlast", "A1", "Its README and source", {"weight": "BETA"}),
    Layout("lassosum", "lassosum's `sumstats` with `best.beta`", "cor|best.beta", "A1", "Its README and source"),
    Layout("megaprs", "MegaPRS and LDAK's .effects", "Predictor A2 Centre", "A1", "LDAK's source",
           {"marker": "Predictor"}),
    Layout("viprs", "VIPRS's .fit", "PIP VAR_BETA", "A1", "Its source", {"weight": "BETA"}),
)
GENERAL_LAYOUTS = (
    Layout("named", "Any table that names its effect allele", _NAMED, _NAMED, "", general=True),
    Layout("a1", "Any other table with A1, as for LDSC, GCTA and PRS-CS", "A1|AL1", "A1|AL1", "",
           without="a2_freq freq_a2 af2", general=True),
    Layout("allele1", "Any other table with ALLELE0", "ALLELE0", "ALLELE1", "", general=True),
    Layout("ref-alt", "Any other table with only REF and ALT", "|".join((*SPELLINGS["ref"], "ref/alt")),
           "|".join((*SPELLINGS["alt"], "ref/alt")), "", without="A1 AL1 ALLELE1 FCAS", general=True),
    Layout("id-first", "Alleles only in IDs such as 1:100:G:A, the effect allele first", "",
           "|".join((*SPELLINGS["marker"], "rsid")), "", allele_in_id="first"),
    Layout("id-last", "The same, the effect allele last", "", "|".join((*SPELLINGS["marker"], "rsid")), "",
           allele_in_id="last"),
    Layout("custom", "Whatever `columns` says", "", _NAMED, "", general=True),
)
# fmt: on
LAYOUTS = {layout.name: layout for layout in (*GWAS_LAYOUTS, *WEIGHT_LAYOUTS, *GENERAL_LAYOUTS)}


@dataclass(frozen=True)
class ColumnMap:
    """It says which column of a file plays which role."""

    layout: Layout
    mapping: dict[str, str]
    declared: dict[str, str]  # the part of the mapping that the user gave


def named_layout(name: str, path: Path) -> Layout:
    """Return the layout that an entry's `format` names."""
    if found := find_column(LAYOUTS, name):
        return LAYOUTS[found]
    raise InputError(f"{path}: there is no format {name!r}. {suggestion(name, LAYOUTS)}")


def map_columns(
    names: list[str], roles: Iterable[str], path: Path, *, layout: Layout | None, columns: DeclaredColumns | None
) -> ColumnMap:
    """Give each role its column: the one that the user declares, or the layout's, or the one spelled like it.

    Without a `layout`, it is recognised from the header. A role that is declared as None or empty is left out.
    """
    roles, columns = list(roles), columns or {}
    if unknown := [role for role in columns if role not in roles]:
        raise InputError(
            f"{path}: `columns` has the unknown key {unknown[0]!r}; write it as {{effect_allele: YOUR_COLUMN}}, "
            f"with keys among {', '.join(roles)}"
        )
    declared = {role: require_column(names, name, path) for role, name in columns.items() if name}
    layout = layout or _recognised(names, declared, path)
    effect = declared.get("effect_allele") or layout.column("effect_allele", names)
    if effect is None:
        raise InputError(
            f"{path}: `format: {layout.name}` needs a column {layout.effect_allele.split('|')[0]!r} for the effect "
            f"allele, but its columns are {listing(names)}. Name another format, or none"
        )
    _check_pairing(layout, effect, names, declared, path)
    free = [name for name in names if name not in declared.values()]
    found = {
        role: layout.column(role, free) if role in layout.columns else find_column(free, *SPELLINGS[role])
        for role in roles
        if role not in columns
    }
    mapping = {role: name for role, name in found.items() if name} | declared | {"effect_allele": effect}
    if layout.allele_in_id:
        mapping["marker"] = effect
    elif "other_allele" not in mapping and "other_allele" not in columns:
        partner = find_column(free, *_PARTNERS.get(column_key(effect), ()))
        mapping |= {"other_allele": partner} if partner else {}
    if "eaf" not in mapping and "eaf" not in columns:
        frequency = find_column(free, *FREQUENCY_OF.get(column_key(effect), ()))
        mapping |= {"eaf": frequency} if frequency else {}
    unused = ("ref", "alt", "alleles") if "other_allele" in mapping else ()
    return ColumnMap(layout, {role: name for role, name in mapping.items() if role not in unused}, declared)


def two_readings(path: Path, role: str, candidates: list[str]) -> InputError:
    """Build the refusal of a file in which several columns could hold the effects."""
    fixes = " or ".join(f"`columns: {{{role}: {name}}}`" for name in candidates)
    return InputError(f"{path}: {len(candidates)} columns could hold the effects; choose one, with {fixes}")


def _find(names: list[str], term: str) -> str | None:
    if "*" in term:
        return next((name for name in names if fnmatchcase(name.upper(), term)), None)
    return find_column(names, *term.split("|")) if term else None


def _recognised(names: list[str], declared: dict[str, str], path: Path) -> Layout:
    fitting = [layout for layout in LAYOUTS.values() if layout.fits(names)]
    specific = sorted((each for each in fitting if not each.general), key=lambda each: -len(each.columns))
    if "gwas-catalog-hm" in (layout.name for layout in specific):  # It keeps the authors' columns beside its own.
        as_authors = declared.get("effect_allele") == find_column(names, "effect_allele") is not None
        return LAYOUTS["named" if as_authors else "gwas-catalog-hm"]
    rivals = {"named", *(layout.rival for layout in specific)}
    readings = [*specific, *(layout for layout in fitting if layout.name in rivals)] if specific else fitting[:1]
    if "effect_allele" in declared:
        agreeing = [each for each in readings if each.column("effect_allele", names) == declared["effect_allele"]]
        return (agreeing or readings or [LAYOUTS["custom"]])[0]
    if not readings:
        raise _no_effect_allele(names, path)
    by_allele = {each.column("effect_allele", names): each for each in reversed(readings)}
    if len(by_allele) > 1:
        both = [f"to {name!r} ({each.title}), add `format: {each.name}`" for name, each in by_allele.items()]
        raise InputError(
            f"{path}: its header fits {len(both)} layouts, and the wrong one would reverse effects. Look in the "
            f"file's README. If the effects belong {'; if '.join(both)}"
        )
    return readings[0]


def _no_effect_allele(names: list[str], path: Path) -> InputError:
    has_alleles = any(column_key(name) in (*_PARTNERS, "ref", "alt") or "allele" in column_key(name) for name in names)
    in_ids = (
        "if its IDs hold the alleles, add `format: id-first` or `format: id-last`, by the place of the effect allele"
    )
    named = "add `columns: {effect_allele: COLUMN, other_allele: COLUMN}`"
    return InputError(
        f"{path}: the header does not say which allele the effects belong to (its columns are {listing(names)}). "
        f"Look it up in the file's README and {named if has_alleles else f'{named}; or, {in_ids}'}"
    )


def _check_pairing(layout: Layout, effect: str, names: list[str], declared: dict[str, str], path: Path) -> None:
    """Refuse a `columns` setting that would give an effect to an allele that it is not about."""
    own = layout.column("effect_allele", names)
    named_other = effect == find_column(names, *SPELLINGS["other_allele"])
    if own not in (None, effect) and (not layout.general or (layout.name == "named" and named_other)):
        where = f"the {layout.allele_in_id} allele in {own!r}" if layout.allele_in_id else repr(own)
        raise InputError(
            f"{path}: `columns` makes {effect!r} the effect allele, but in this layout ({layout.title}) the effects "
            f"belong to {where}. Remove the alleles from `columns`; or, if the file was altered, add `format: custom`"
        )
    if declared.get("other_allele") == effect:
        raise InputError(
            f"{path}: {effect!r} would be both alleles; give both `effect_allele` and `other_allele` in `columns`"
        )
    harmonised = column_key(effect) == "hmeffectallele"
    for role in _SIGNED_ROLES if find_column(names, "hm_effect_allele") and layout.name != "custom" else ():
        if role in declared and declared[role].lower().startswith("hm_") != harmonised:
            prefix = "" if harmonised else "hm_"
            raise InputError(
                f"{path}: {declared[role]!r} is about {prefix}effect_allele, which often differs from {effect!r}. "
                f"Write `columns: {{{role}: {declared[role]}, effect_allele: {prefix}effect_allele}}`"
            )
