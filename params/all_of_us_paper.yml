# The design of "All of Us diversity and scale improve polygenic prediction contextually with greatest improvements for
# under-represented populations": a large, nearly all European biobank and a smaller, diverse one, alone and together.
# Everything is simulated, with 9 of the paper's 32 traits.
# docs/simulation.md describes each key under `simulate`, and gives the source of these values.
name: all_of_us_paper
title: Which discovery data serves which ancestry?
seed: 1
compare_with_papers: true

simulate:
  genome: {variants: 11000, chromosomes: 10, spacing_kb: 1}   # a hundredth of a real one, as is each GWAS
  reference: {people: 200}            # per ancestry
  cohorts:
    national:                         # in the place of UK Biobank
      role: discovery
      people: 4175
      ancestries: {EUR: 4080, AFR: 95}   # 60 would be to scale, but are too few for the covariates
    diverse:                          # in the place of All of Us, with about its mix of ancestries
      people: 16000
      ancestries: {EUR: 57, AFR: 22.5, AMR: 17, EAS: 2.4, SAS: 1.1}
      extra_noise: 1.2                # lowers the heritability as the paper found, from 0.165 to 0.075
  traits:
    height: {kind: quantitative, mean: 169, sd: 7, heritability: 0.45, polygenicity: 0.04, age_effect: -0.1, male_effect: 1.5}
    bmi: {kind: quantitative, mean: 28, sd: 4, heritability: 0.25, polygenicity: 0.06, age_effect: 0.05}
    # The four blood traits have few causal variants, and a large one that is common in AFR alone.
    neutrophil_count:
      {kind: quantitative, mean: 4.2, sd: 0.8, heritability: 0.15, polygenicity: 0.012, age_effect: 0,
       large_variant: {ancestry: AFR, variance: 0.12}}
    white_cell_count:
      {kind: quantitative, mean: 7, sd: 1.2, heritability: 0.18, polygenicity: 0.014, age_effect: 0,
       large_variant: {ancestry: AFR, variance: 0.12}}
    mean_corpuscular_volume:
      {kind: quantitative, mean: 90, sd: 4, heritability: 0.25, polygenicity: 0.012, age_effect: 0.1,
       large_variant: {ancestry: AFR, variance: 0.12}}
    mean_corpuscular_hemoglobin:
      {kind: quantitative, mean: 30, sd: 1.6, heritability: 0.25, polygenicity: 0.011, age_effect: 0.1,
       large_variant: {ancestry: AFR, variance: 0.12}}
    # Diseases are found in a table of dated diagnoses.
    type_2_diabetes:
      {kind: binary, prevalence: 0.15, heritability: 0.25, polygenicity: 0.02, risk_factors: {bmi: 0.3}, icd10: [E11.9]}
    asthma: {kind: binary, prevalence: 0.15, heritability: 0.15, polygenicity: 0.01, age_effect: 0.1, icd10: [J45.9]}
    coronary_atherosclerosis:
      {kind: binary, prevalence: 0.12, heritability: 0.2, polygenicity: 0.01, age_effect: 0.4, male_effect: 0.4,
       icd10: [I25.1]}

# Keys given here are added to the description of the simulated files.
traits:
  height: &sets
    discovery_sets:                   # `all`, both biobanks and every ancestry, always exists
      diverse_afr: {studies: [diverse], ancestries: [AFR]}
      diverse_amr: {studies: [diverse], ancestries: [AMR]}
      diverse_eur: {studies: [diverse], ancestries: [EUR]}
      diverse_multi: {studies: [diverse], ancestries: [AFR, AMR, EUR]}
      national_eur: {studies: [national], ancestries: [EUR]}
      national_multi: {studies: [national]}
      national_afr: {studies: [national], ancestries: [AFR]}
      both_afr: {ancestries: [AFR]}
      both_eur: {ancestries: [EUR]}
  bmi: *sets
  neutrophil_count: *sets
  white_cell_count: *sets
  mean_corpuscular_volume: *sets
  mean_corpuscular_hemoglobin: *sets
  type_2_diabetes: *sets
  asthma: *sets
  coronary_atherosclerosis: *sets

parameters:                           # as published, except where a comment says otherwise
  ancestry:
    hwe_allow_for_structure: false
    min_proportion: null
    # Only the GWAS shrink with the genome. The paper tests on 5,000 people of each group, so most are held out.
    split_shares: {discovery: 0.125, tuning: 0.15, ensemble: 0.05, test: 0.675}
  phenotypes:
    inverse_normal: true
  gwas:
    allow_for_relatives: false
    calibrate: false
    min_people: 55                    # 5,000 and 100 in the paper, whose groups are a hundred times as large
    min_cases: 25                     # the national AFR group has fewer, so diseases lack that GWAS
  meta_analysis:
    p_from: stderr
    min_n_share: 0
  architecture:
    free_intercept_variants: 0
  methods:
    names: [pt, prscs, prscsx]
    other_names: [pt, prscs, prscsx]
    by_ancestry: []
    prscsx_combine: meta
    # The paper does not check its statistics against the LD.
    min_n_share: 0
    max_frequency_gap: 1
    min_sd_ratio: 0
    max_sd_excess: 100
  benchmark:
    pcs: 10
    interval: bootstrap
  ensemble:
    methods: [pt, prscs, prscsx]      # the paper has no ensemble
    by_ancestry: false
  portability:
    stars_from: p_value
  individual_accuracy:
    compare: [diverse_eur, diverse_multi]
    calibrate: false
    one_heritability: true
    min_max: true
