# The smallest study in which every notebook has something to do: for tests and for the classroom.
# Everything is simulated. docs/simulation.md describes each key under `simulate`.
name: smoke
title: A small simulated study
seed: 1
compare_with_papers: true

simulate:
  genome: {variants: 1500, chromosomes: 2}
  reference: {people: 100}            # per ancestry
  cohorts:
    national:                         # large and European; used for GWAS alone
      role: discovery
      people: 2500
      sites: 2
      batches: 2
    diverse:                          # split into discovery, tuning, ensemble and test people
      people: 5000
      ancestries: {EUR: 45, AFR: 30, AMR: 15, EAS: 5, SAS: 5}
      extra_noise: 0.15               # its traits are measured less well
      sites: 2
      batches: 3
      missing: {pce: 0.1}             # share of people with a blank
    hospital:                         # sees only finished scores
      role: external
      people: 1000
      ancestries: {EUR: 60, AFR: 40}
      sites: 2
      batches: 2
      missing: {smoking: 0.05}
  traits:
    ldl:
      kind: quantitative
      mean: 3.5
      sd: 0.9
      heritability: 0.4
      polygenicity: 0.03
      cross_ancestry_rg: 0.8
      age_effect: 0.1
      large_variant: {ancestry: AFR, variance: 0.08}
    chd:
      kind: binary
      prevalence: 0.2
      heritability: 0.5
      polygenicity: 0.08
      male_effect: 0.3
      risk_factors: {ldl: 0.25, smoking: 0.2}
      clinical_score: pce             # a column: the ten-year risk from age, sex and the risk factors
      rare_variants: {carriers: 0.03, effect: 1}   # far commoner than in life, so that a small study has some
      published: {scores: 4, gwas_n: [1000, 6000]}
    diabetes:
      kind: binary
      prevalence: 0.15
      heritability: 0.4
      polygenicity: 0.15
      icd10: [E11.9, E11.6]           # found in a table of dated diagnoses

# Keys given here are added to the description of the simulated files.
traits:
  ldl:
    discovery_sets:
      european: {ancestries: [EUR]}
      african: {ancestries: [AFR]}
      diverse: {studies: [diverse]}
      diverse_eur: {studies: [diverse], ancestries: [EUR]}
  chd:
    subgroups: [sex, age]
    clinical_score: pce
    horizon: 10
    risk_thresholds: [0.075, 0.2]
    comparators: [published_04]       # compared with the ensemble instead of entering it
  diabetes:
    covariates: [site, batch]

parameters:
  ancestry: {local_ancestry: true}         # off by default
  methods: {ldpred2_auto_chains: 4}        # 30 by default
  gwas: {min_people: 400, min_cases: 50}   # the paper's groups are larger
