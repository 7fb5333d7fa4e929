# The default study: three simulated biobanks, six traits, and every analysis of the three papers.
# docs/simulation.md describes each key under `simulate`.
name: demo
title: Polygenic scores in three simulated biobanks
seed: 1

simulate:
  genome: {variants: 10000, chromosomes: 10}
  reference: {people: 200}            # per ancestry
  cohorts:
    national:                         # large and mostly European; used for GWAS alone
      role: discovery
      people: 24000
      ancestries: {EUR: 94, SAS: 3, AFR: 2, EAS: 1}
    diverse:                          # split into discovery, tuning, ensemble and test people
      people: 20000
      ancestries: {EUR: 41, AFR: 21, AMR: 20, EAS: 5, SAS: 5, admixed: 8}   # the last are of AFR and EUR descent
      extra_noise: 0.2                # its traits are measured less well
    hospital:                         # sees only finished scores
      role: external
      people: 6000
      ancestries: {EUR: 57, AFR: 20, AMR: 15, admixed: 8}
      age: [40, 75]
  traits:
    bmi:                              # very polygenic
      kind: quantitative
      mean: 27
      sd: 4.5
      heritability: 0.3
      polygenicity: 0.2
      S: -0.3
      cross_ancestry_rg: 0.85
      age_effect: 0.05
    neutrophils:                      # few causal variants, and a large one that is common in AFR alone
      kind: quantitative
      mean: 4.2
      sd: 1.1
      heritability: 0.2
      polygenicity: 0.01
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
      heritability: 0.4
      polygenicity: 0.05
      age_effect: 0.35
      male_effect: 0.4
      risk_factors: {bmi: 0.15, smoking: 0.2}
      rare_variants: {carriers: 0.01, effect: 0.8}
      published: {scores: 8, gwas_n: [3000, 30000], reversed: 1}
    diabetes:                         # found in a table of dated diagnoses
      kind: binary
      prevalence: 0.12
      heritability: 0.35
      polygenicity: 0.1
      cross_ancestry_rg: 0.8
      risk_factors: {bmi: 0.35}
      icd10: [E11.9, E11.6]
      icd9: ["250.00"]
    breast_cancer:
      kind: binary
      sex: female
      prevalence: 0.1
      heritability: 0.3
      polygenicity: 0.02
      S: -0.7
      rare_variants: {carriers: 0.01, effect: 1.2}
      published: {scores: 2, per_publication: 1, gwas_n: [3000, 15000]}

# Keys given here are added to the description of the simulated files.
traits:
  bmi:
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
  chd:
    subgroups: [sex, age, smoking]
    horizon: 10                       # years of absolute risk
    comparators: [published_07, published_08]   # compared with the ensemble instead of entering it
  breast_cancer:
    comparators: [published_02]

parameters:
  gwas: {min_people: 2000}   # the paper's groups are larger
