"""The one table of column spellings for GWAS and weight files, best first. Case and punctuation do not count."""

_TABLE = {
    "chrom": "chrom chromosome chr chr_name chr_id hg19chrc hg18chr chrom_b37 chrom_b38",
    "pos": "pos base_pair_location chr_position position bp pos_b37 pos_b38 pos_hg19 pos_hg38 bp_hg19 bp_hg38 "
    "position_grch37 position_grch38 base_pair genpos",
    "rsid": "rsid rsids rs_number rs",
    "marker": "snp markername snpid markerid variant_id id marker variant varid cptid snp_name",
    "effect_allele": "effect_allele ea tested_allele coded_allele risk_allele inc_allele allele",
    "other_allele": "other_allele non_effect_allele nea oa non_coded_allele dec_allele omitted ax",
    "ref": "ref reference_allele ref_allele",
    "alt": "alt alternate_allele alt_allele alt1",
    "alleles": "ref/alt",
    "strand": "strand",
    "beta": "beta b effect effect_size es log_or log_odds metal_effect inv_var_meta_beta all_inv_var_meta_beta",
    "odds_ratio": "odds_ratio or hazard_ratio hr",
    "se": "se standard_error stderr sebeta log(or)_se effect_size_sd metal_stderr inv_var_meta_sebeta "
    "all_inv_var_meta_sebeta",
    "ci_lower": "ci_lower l95 or_95l beta_95l or_lower lower_ci",
    "ci_upper": "ci_upper u95 or_95u beta_95u or_upper upper_ci",
    "z": "z zscore z_stat ez",
    "neg_log10_p": "neg_log10_p neg_log_10_p_value neglog10_pval log10p mlogp mlog10p lp pvalue_neg_log10 log(p)",
    "p": "p p_value pval p_bolt_lmm p_bolt_lmm_inf metal_pvalue inv_var_meta_p all_inv_var_meta_p",
    "eaf": "eaf effect_allele_frequency effect_allele_freq freq_effect allelefrequency_effect freq frq af",
    "maf": "maf minor_allele_frequency minor_af",
    "info": "info imputation_info rsq r2hat mach_r2 si",
    "n": "n n_samples sample_size obs_ct nmiss n_total total_n total_sample_size n_complete_samples ss weight",
    "n_eff": "n_eff n_effective effective_n",
    "n_eff_half": "neff_half neffdiv2",
    "cases": "n_cases n_case ncas nca case_n num_cases cases nc case_ct",
    "controls": "n_controls n_control n_ctrl ncon nco control_n num_controls controls ctrl_ct",
    "test": "test",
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

# The GWAS Catalog's older harmonised files hold these beside the authors' columns, which may face the other way.
HARMONISED_GWAS = {
    "chrom": "hm_chrom",
    "pos": "hm_pos",
    "rsid": "hm_rsid",
    "effect_allele": "hm_effect_allele",
    "other_allele": "hm_other_allele",
    "beta": "hm_beta",
    "odds_ratio": "hm_odds_ratio",
    "ci_lower": "hm_ci_lower",
    "ci_upper": "hm_ci_upper",
    "eaf": "hm_effect_allele_frequency",
    "z": "hm_z",
}

# Pan-UKB's columns end in a population, `meta` or `meta_hq`.
PAN_UKB = {
    "beta": ("beta",),
    "se": ("se",),
    "neg_log10_p": ("neglog10_pval",),
    "eaf": ("af", "af_controls"),
    "low_confidence": ("low_confidence",),
}
