# The design of "Evaluating Performance and Agreement of Coronary Heart Disease Polygenic Risk Scores":
# many published scores of differing quality for one disease, in a primary biobank and two that replicate it.
# Everything is simulated.
# docs/simulation.md describes each key under `simulate`, and gives the source of these values.
name: agreement_paper
title: Do equivalent scores agree about a person?
seed: 1
compare_with_papers: true

simulate:
  genome: {variants: 11000, chromosomes: 10, spacing_kb: 1}   # a hundredth of a real one
  genotyped: false                    # the study gets only a table of people and a table of scores
  cohorts:
    primary:
      people: 30000
      ancestries: {EUR: 59, AFR: 21, AMR: 17, SAS: 1.5, EAS: 1.5}
      relatives: 0
      age: [27, 85]
      extra_noise: 1.2
    east:
      role: external
      people: 8000
      ancestries: {EUR: 70, AFR: 30}
      relatives: 0
      age: [27, 85]
      extra_noise: 1.2
    west:
      role: external
      people: 10000
      ancestries: {EUR: 65, AMR: 20, EAS: 15}
      relatives: 0
      age: [27, 85]
      extra_noise: 1.2
  traits:
    chd:
      kind: binary
      prevalence: 0.1
      heritability: 0.25
      polygenicity: 0.01
      age_effect: 0.4
      male_effect: 0.4
      gwas: false
      # Each publication has a larger GWAS than the last. As in the paper, two scores point the wrong way.
      published: {scores: 48, gwas_n: [400, 4000], overlap: 0.7, coverage: [0.02, 0.3], reversed: 2, format: table}

traits:
  chd: {heritability: 0.114}          # in these biobanks: 0.25 / (1 + 1.2). It calibrates the consensus's interval

parameters:                           # as published
  benchmark:
    interval: bootstrap
  equivalence:
    posterior: by_repeat
    scale_brier: false
    sensitivity: [pcs, age_by_sex, age_bands, no_covariates]
    by_ancestry: true
  agreement:
    pair_test: independent_pairs
