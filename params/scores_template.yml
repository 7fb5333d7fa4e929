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
    # covariates: [site, batch]       # adjusted for wherever ancestry is; codes such as 1, 2, 3 are categories
    # weight_column: ipw              # sampling weights, if the people are not a fair sample
    public: false                     # true only for open data: single people and small counts are then shown
  # replication:                      # any number of other cohorts, each with its own tables
  #   role: external
  #   people: other_people.csv

traits:
  chd:
    kind: binary                      # or quantitative
    column: chd                       # the outcome, in the table of people; without it, agreement still runs
    # onset_column: chd_age           # with entry_age, exit_age and died in the table: hazard ratios, C and incidence
    # horizon: 10                     # years of absolute risk; tests and added value are then judged at it
    # prevalence: 0.06                # the population's share of cases, if yours differs: people are weighted to it
    # heritability: 0.4               # of liability, given age and sex; narrows the interval of a person's percentile
    # risk_factors: [smoking, bmi]    # columns for the risk model; a blank is imputed
    # clinical_score: pce             # a column: what each score adds to it, with reclassification; a blank is imputed
    # risk_thresholds: [0.075, 0.2]   # the risks at which one would act
    # subgroups: [sex, age, smoking]  # the effect within each level, with tests of interaction
    scores:
      - file: scores.csv              # an ID and a column per score; or a PLINK .sscore, or pgsc_calc's output
        scale: raw                    # raw scores are normalised for ancestry; z and percentile are taken as given
        # includes_cohorts: []        # the cohorts that helped to make these scores: they are not judged there
      # - {file: other_scores.csv, cohort: replication}
    # score_metadata: published.csv   # score, publication, date; for agreement by publication and by year
  # ldl: {kind: quantitative, column: ldl, scores: [ldl_scores.csv]}   # also gets prediction intervals

# The run writes the paper's tables and methods to tables/paper.xlsx. For one person's page to print:
#   prsbook apply RUN --people new.csv --scores chd=new_scores.csv --output new --pages ID

# Any default of a notebook's parameters cell can be changed here, by stage.
# parameters:
#   equivalence:
#     rope_margins: [0.02, 0.01, 0.005]
#     sensitivity: [pcs, age_by_sex, age_bands, no_covariates]
#     by_ancestry: true
#   agreement:
#     high_risk: 95
