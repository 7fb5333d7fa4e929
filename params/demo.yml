# The default study: three simulated biobanks, six traits, and every analysis of the three papers.
# The genome is a hundredth of a real one, so each GWAS has a hundredth of the people and a real one's signal per variant.
# docs/simulation.md describes each key under `simulate`, and gives the source of these values.
name: demo
title: Polygenic scores in three simulated biobanks
seed: 1
compare_with_papers: true

simulate:
  genome: {variants: 11000, chromosomes: 10, spacing_kb: 1}
  reference: {people: 200}            # per ancestry
  cohorts:
    national:                         # as UK Biobank; used for GWAS alone
      role: discovery
      people: 4140
      ancestries: {EUR: 98.5, AFR: 1.5}
    diverse:                          # as All of Us; split into discovery, tuning, ensemble and test people
      people: 16000
      ancestries: {EUR: 50, AFR: 17, AMR: 15, EAS: 5, SAS: 5, admixed: 8}   # the last are of AFR and EUR descent
      extra_noise: 1.2                # its traits are measured less well
      follow_up: [4, 18]
      sites: 4
      batches: 6
      faulty_variants: 0.02           # the last batch miscalls these, and comes mostly from the least healthy site
      missing: &missing {smoking: 0.05, bmi: 0.05, pce: 0.05}
    hospital:                         # sees only finished scores
      role: external
      people: 4000
      ancestries: {EUR: 57, AFR: 20, AMR: 15, admixed: 8}
      extra_noise: 1.2
      age: [40, 75]
      follow_up: [4, 18]
      sites: 2
      batches: 3
      missing: *missing
  traits:
    bmi:                              # very polygenic
      kind: quantitative
      mean: 28
      sd: 4
      heritability: 0.25
      polygenicity: 0.06
      S: -0.3
      cross_ancestry_rg: 0.85
      age_effect: 0.05
      site_effect: 0.2
    neutrophils:                      # few causal variants, and a large one that is common in AFR alone
      kind: quantitative
      mean: 4.2
      sd: 0.8
      heritability: 0.15
      polygenicity: 0.012
      cross_ancestry_rg: 0.7
      age_effect: 0
      large_variant: {ancestry: AFR, variance: 0.12}
    obesity:                          # a threshold on a measurement, by ancestry
      kind: binary
      threshold_of: bmi
      threshold: {default: 30, EAS: 27.5, SAS: 27.5}
    chd:
      kind: binary
      prevalence: 0.1
      heritability: 0.25
      polygenicity: 0.01
      age_effect: 0.4
      male_effect: 0.4
      site_effect: 0.15
      risk_factors: {bmi: 0.15, smoking: 0.2}
      clinical_score: pce             # a column: the ten-year risk from age, sex and those factors
      rare_variants: {carriers: 0.01, effect: 0.8}
      published: {scores: 12, gwas_n: [400, 4000], overlap: 0.7, coverage: [0.02, 0.3], reversed: 1}
    diabetes:                         # found in a table of dated diagnoses
      kind: binary
      prevalence: 0.15
      heritability: 0.25
      polygenicity: 0.02
      cross_ancestry_rg: 0.8
      risk_factors: {bmi: 0.35}
      icd10: [E11.9, E11.6]
      icd9: ["250.00"]
    breast_cancer:
      kind: binary
      sex: female
      prevalence: 0.1
      heritability: 0.2
      polygenicity: 0.005
      S: -0.7
      rare_variants: {carriers: 0.01, effect: 1.2}
      published: {scores: 2, per_publication: 1, gwas_n: [400, 4000], overlap: 0.7, coverage: [0.02, 0.3]}

# Keys given here are added to the description of the simulated files.
cohorts:
  diverse: {covariates: [site, batch]}
  hospital: {covariates: [site, batch]}
traits:
  bmi:
    subgroups: [sex, age]
    discovery_sets:                   # `all`, the two biobanks together, always exists
      diverse_afr: {studies: [diverse], ancestries: [AFR]}
      diverse_amr: {studies: [diverse], ancestries: [AMR]}
      diverse_eur: {studies: [diverse], ancestries: [EUR]}
      diverse: {studies: [diverse]}
      national_eur: {studies: [national], ancestries: [EUR]}
  neutrophils:
    discovery_sets:
      diverse_afr: {studies: [diverse], ancestries: [AFR]}
      diverse_amr: {studies: [diverse], ancestries: [AMR]}
      diverse_eur: {studies: [diverse], ancestries: [EUR]}
      diverse: {studies: [diverse]}
      national_eur: {studies: [national], ancestries: [EUR]}
  obesity:                            # so common that groups of a hundred people would get a GWAS too
    gwas: [{cohort: national, ancestry: EUR}, {cohort: diverse, ancestry: EUR}, {cohort: diverse, ancestry: AFR},
           {cohort: diverse, ancestry: AMR}]
  chd:
    subgroups: [sex, age, smoking]
    horizon: 10                       # years of absolute risk
    clinical_score: pce               # what each score must add to
    risk_thresholds: [0.075, 0.2]     # the risks at which one would act
    comparators: [published_11, published_12]   # compared with the ensemble instead of entering it
  breast_cancer:
    comparators: [published_02]

parameters:
  ancestry:                           # only the GWAS shrink with the genome, so most people are left to test on
    split_shares: {discovery: 0.14, tuning: 0.14, ensemble: 0.16, test: 0.56}
  gwas: {min_people: 250, min_cases: 25, pcs: 4}   # for GWAS of a few hundred people
