# A template for a study of scores that you already have. It needs two tables, and no genotypes.
# Copy it next to them, change the names, and try it with `prsbook run STUDY.yml --check`.
# Paths are relative to this file. Tables may be CSV, TSV or Parquet, and are joined by ID.
name: my_scores
seed: 1

cohorts:
  biobank:
    people: people.csv                # a row per person; age, sex, ancestry and PC columns are used when present
    id_column: IID
    # columns: {age: age_at_entry, sex: genetic_sex, ancestry: population}   # if yours have other names
    public: false                     # true only for open data: single people and small counts are then shown
  # replication:                      # any number of other cohorts, each with its own tables
  #   role: external
  #   people: other_people.csv

traits:
  chd:
    kind: binary                      # or quantitative
    column: chd                       # the outcome, in the table of people; without it, agreement still runs
    # onset_column: chd_age           # with entry_age, exit_age and died in the table, gives hazard ratios
    # horizon: 10                     # years of absolute risk
    # prevalence: 0.06                # in the population; for the liability scale and the consensus's interval
    # heritability: 0.4               # of liability, given age and sex; for the consensus's interval
    # clinical_score: pce             # a column: what each score adds to it, with reclassification
    # risk_thresholds: [0.075, 0.2]   # the risks at which one would act
    # subgroups: [sex, age, smoking]  # the effect within each level, with tests of interaction
    scores:
      - file: scores.csv              # an ID and a column per score; or a PLINK .sscore, or pgsc_calc's output
        scale: raw                    # raw scores are normalised for ancestry; z and percentile are taken as given
        # includes_cohorts: []        # the cohorts that helped to make these scores: they are not judged there
      # - {file: other_scores.csv, cohort: replication}
    # score_metadata: published.csv   # score, publication, date; for agreement by publication and by year

# Any default of a notebook's parameters cell can be changed here, by stage.
# parameters:
#   equivalence:
#     rope_margins: [0.02, 0.01, 0.005]
#     sensitivity: [pcs, age_by_sex, age_bands, no_covariates]
#     by_ancestry: true
#   agreement:
#     high_risk: 95
