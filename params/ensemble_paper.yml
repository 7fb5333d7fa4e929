# The design of "Optimization of multi-ancestry polygenic risk score disease prediction models": thirty diseases, six
# methods, their ensemble, risk models and diagnostic tests, in one biobank and two outside cohorts.
# Everything is simulated. The diseases have the paper's names and sex restrictions; their numbers are invented, and
# rare ones are made commoner, so that a small biobank has cases.
# docs/simulation.md describes each key under `simulate`, and gives the source of these values.
name: ensemble_paper
title: From six methods to a diagnostic test, for thirty diseases
seed: 1
compare_with_papers: true

simulate:
  genome: {variants: 5500, chromosomes: 5, spacing_kb: 1}   # a two-hundredth of a real one, as is each GWAS
  cohorts:
    consortium:                       # the other studies of the meta-analysis
      role: discovery
      people: 3640
      ancestries: {EUR: 94, EAS: 6}
    biobank:                          # as UK Biobank
      people: 13000
      ancestries: {EUR: 79, SAS: 9, AFR: 9, EAS: 3}
      age: [40, 69]
    network:                          # as eMERGE
      role: external
      people: 4000
      ancestries: {EUR: 75, AFR: 17, AMR: 8}
      extra_noise: 0.2
    multiethnic:                      # as PAGE MEC
      role: external
      people: 2000
      ancestries: {EAS: 60, AFR: 40}
      extra_noise: 0.2
  traits:
    # Three measurements, which serve only to define diseases and as risk factors.
    bmi: {kind: quantitative, mean: 27, sd: 4.5, heritability: 0.22, polygenicity: 0.05, age_effect: 0.05, gwas: false}
    total_cholesterol: {kind: quantitative, mean: 195, sd: 40, heritability: 0.2, polygenicity: 0.006, age_effect: 0.1,
      male_effect: -0.3, gwas: false}
    triglycerides: {kind: quantitative, mean: 150, sd: 50, heritability: 0.2, polygenicity: 0.008, age_effect: 0.1,
      male_effect: 0.3, risk_factors: {bmi: 0.25}, gwas: false}

    # Each disease has one published score, from a smaller GWAS, to be compared with.
    obesity: {kind: binary, threshold_of: bmi, threshold: {default: 30, EAS: 27.5, SAS: 27.5},
      published: &published {scores: 1, gwas_n: [800, 800]}}
    hypercholesterolemia: {kind: binary, threshold_of: total_cholesterol, threshold: 200, published: *published}
    hypertriglyceridemia: {kind: binary, threshold_of: triglycerides, threshold: 200, published: *published}
    macular_degeneration: {kind: binary, prevalence: 0.05, heritability: 0.25, polygenicity: 0.004, age_effect: 0.6,
      risk_factors: {smoking: 0.15}, published: *published}
    alzheimers_disease: {kind: binary, prevalence: 0.04, heritability: 0.25, polygenicity: 0.002, age_effect: 0.8,
      risk_factors: {smoking: 0.05}, published: *published}
    asthma: {kind: binary, prevalence: 0.14, heritability: 0.12, polygenicity: 0.02, age_effect: 0.05,
      male_effect: -0.1, risk_factors: {bmi: 0.1, smoking: 0.05}, published: *published}
    atrial_fibrillation: {kind: binary, prevalence: 0.08, heritability: 0.2, polygenicity: 0.01, age_effect: 0.45,
      male_effect: 0.3, risk_factors: {bmi: 0.15}, published: *published}
    bipolar_disorder: {kind: binary, prevalence: 0.04, heritability: 0.15, polygenicity: 0.06, age_effect: 0.05,
      published: *published}
    bowel_cancer: {kind: binary, prevalence: 0.04, heritability: 0.12, polygenicity: 0.006, age_effect: 0.35,
      male_effect: 0.15, risk_factors: {bmi: 0.05, smoking: 0.05},
      rare_variants: {carriers: 0.01, effect: 0.9}, published: *published}
    breast_cancer: {kind: binary, prevalence: 0.1, heritability: 0.18, polygenicity: 0.008, age_effect: 0.2,
      sex: female, risk_factors: {bmi: 0.05},
      rare_variants: {carriers: 0.015, effect: 0.8}, published: *published}
    cardiovascular_disease: {kind: binary, prevalence: 0.18, heritability: 0.12, polygenicity: 0.03, age_effect: 0.4,
      male_effect: 0.35, risk_factors: {bmi: 0.15, smoking: 0.15}, published: *published}
    celiac_disease: {kind: binary, prevalence: 0.04, heritability: 0.4, polygenicity: 0.001, age_effect: 0.05,
      male_effect: -0.2, ancestry_effects: {AFR: -0.4, EAS: -0.4}, published: *published}
    coronary_artery_disease: {kind: binary, prevalence: 0.1, heritability: 0.2, polygenicity: 0.016, age_effect: 0.4,
      male_effect: 0.45,
      risk_factors: {bmi: 0.15, total_cholesterol: 0.15, smoking: 0.2}, rare_variants: {carriers: 0.01, effect: 0.5}, published: *published}
    crohns_disease: {kind: binary, prevalence: 0.04, heritability: 0.2, polygenicity: 0.006, age_effect: 0.05,
      ancestry_effects: {AFR: -0.3, EAS: -0.3}, risk_factors: {smoking: 0.1}, published: *published}
    ovarian_cancer: {kind: binary, prevalence: 0.04, heritability: 0.06, polygenicity: 0.004, age_effect: 0.2,
      sex: female, published: *published}
    hypertension: {kind: binary, prevalence: 0.35, heritability: 0.15, polygenicity: 0.05, age_effect: 0.4,
      male_effect: 0.2, ancestry_effects: {AFR: 0.3}, risk_factors: {bmi: 0.3}, published: *published}
    ischemic_stroke: {kind: binary, prevalence: 0.05, heritability: 0.06, polygenicity: 0.03, age_effect: 0.4,
      male_effect: 0.2, ancestry_effects: {AFR: 0.2},
      risk_factors: {bmi: 0.05, smoking: 0.15}, published: *published}
    melanoma: {kind: binary, prevalence: 0.04, heritability: 0.2, polygenicity: 0.002, age_effect: 0.15,
      ancestry_effects: {AFR: -0.6, EAS: -0.5, SAS: -0.5}, published: *published}
    osteoporosis: {kind: binary, prevalence: 0.07, heritability: 0.15, polygenicity: 0.02, age_effect: 0.45,
      male_effect: -0.6, risk_factors: {bmi: -0.15, smoking: 0.05}, published: *published}
    parkinsons_disease: {kind: binary, prevalence: 0.04, heritability: 0.1, polygenicity: 0.008, age_effect: 0.6,
      male_effect: 0.2, published: *published}
    glaucoma: {kind: binary, prevalence: 0.05, heritability: 0.22, polygenicity: 0.008, age_effect: 0.45,
      ancestry_effects: {AFR: 0.3}, published: *published}
    prostate_cancer: {kind: binary, prevalence: 0.1, heritability: 0.28, polygenicity: 0.006, age_effect: 0.6,
      sex: male, ancestry_effects: {AFR: 0.3}, published: *published}
    psoriasis: {kind: binary, prevalence: 0.05, heritability: 0.2, polygenicity: 0.004, age_effect: 0.05,
      risk_factors: {bmi: 0.1, smoking: 0.1}, published: *published}
    rheumatoid_arthritis: {kind: binary, prevalence: 0.05, heritability: 0.12, polygenicity: 0.006, age_effect: 0.2,
      male_effect: -0.35, risk_factors: {smoking: 0.15}, published: *published}
    schizophrenia: {kind: binary, prevalence: 0.04, heritability: 0.22, polygenicity: 0.06, age_effect: 0.05,
      male_effect: 0.15, ancestry_effects: {AFR: 0.25}, published: *published}
    lupus: {kind: binary, prevalence: 0.04, heritability: 0.15, polygenicity: 0.004, age_effect: 0.05,
      male_effect: -0.7, ancestry_effects: {AFR: 0.3}, published: *published}
    type_1_diabetes: {kind: binary, prevalence: 0.04, heritability: 0.45, polygenicity: 0.001, age_effect: 0.05,
      ancestry_effects: {EAS: -0.3}, published: *published}
    type_2_diabetes: {kind: binary, prevalence: 0.12, heritability: 0.25, polygenicity: 0.024, age_effect: 0.3,
      male_effect: 0.2, ancestry_effects: {SAS: 0.4, AFR: 0.3},
      risk_factors: {bmi: 0.4}, published: *published}
    ulcerative_colitis: {kind: binary, prevalence: 0.04, heritability: 0.17, polygenicity: 0.006, age_effect: 0.05,
      published: *published}
    venous_thromboembolism: {kind: binary, prevalence: 0.06, heritability: 0.14, polygenicity: 0.004, age_effect: 0.25,
      risk_factors: {bmi: 0.2}, published: *published}

# Keys given here are added to the description of the simulated files.
traits:
  cardiovascular_disease:             # the paper's own example of risk factors
    risk_factors: [obesity, hypertension, type_1_diabetes, type_2_diabetes]
    gwas: &studies [{cohort: consortium}, {cohort: biobank, ancestry: EUR}]   # as UK Biobank's White British alone
    discovery_sets: &one_biobank {biobank: {studies: [biobank]}}
    comparators: [published_01]
  obesity: &rivals {gwas: *studies, discovery_sets: *one_biobank, comparators: [published_01]}
  hypercholesterolemia: *rivals
  hypertriglyceridemia: *rivals
  macular_degeneration: *rivals
  alzheimers_disease: *rivals
  asthma: *rivals
  atrial_fibrillation: *rivals
  bipolar_disorder: *rivals
  bowel_cancer: *rivals
  breast_cancer: *rivals
  celiac_disease: *rivals
  coronary_artery_disease: *rivals
  crohns_disease: *rivals
  ovarian_cancer: *rivals
  hypertension: *rivals
  ischemic_stroke: *rivals
  melanoma: *rivals
  osteoporosis: *rivals
  parkinsons_disease: *rivals
  glaucoma: *rivals
  prostate_cancer: *rivals
  psoriasis: *rivals
  rheumatoid_arthritis: *rivals
  schizophrenia: *rivals
  lupus: *rivals
  type_1_diabetes: *rivals
  type_2_diabetes: *rivals
  ulcerative_colitis: *rivals
  venous_thromboembolism: *rivals

parameters:                           # as published, but for the splits and the GWAS, which suit a smaller study
  ancestry:
    split_shares: {discovery: 0.066, tuning: 0.267, ensemble: 0.267, test: 0.4}   # the last three as 30, 30 and 45 thousand
    hwe_allow_for_structure: false
    local_ancestry: true
  gwas: {min_cases: 10, pcs: 4}
  meta_analysis: {size_rules: always}
  methods:
    names: [sbayesrc, ldpred2, sct, lassosum2, prscs, maxct]
    other_names: [sbayesrc]
    by_ancestry: []
    sbayesrc_cutoffs: [0.995, 0.9, 0.8, 0.7, 0.6]
  benchmark: {interval: bootstrap, n_boot: 10000, rank_normal: true}
  ensemble:
    methods: [sbayesrc, prscs, sct, ldpred2, lassosum2]
    by_ancestry: false
    recalibrate: false
    also_against: [sbayesrc]
  portability: {min_cases: 50}
  risk_models: {incidence: share_diagnosed}
  rare_variants: {incidence: share_diagnosed, ancestry: EUR}
  diagnostic_test: {choose_on: test, follow_up: false}
