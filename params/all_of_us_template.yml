# A template for the All of Us Researcher Workbench, with its files as they are exported.
# Copy it next to your files, change the names, and try it with `prsbook run STUDY.yml --check`.
# Paths are relative to this file, so copy the genotypes from the bucket or mount it.
name: all_of_us

cohorts:
  aou:
    # The person table joined to ancestry_preds.tsv on person_id = research_id, with a column `age` on the index date.
    # sex_at_birth, ancestry_pred and the list in pca_features are read as they are.
    people: people.tsv
    index_date: 2023-10-01            # the day on which you took everyone's age, such as the release's cut-off
    # The ACAF call set. Its VCFs serve too: sites that fail FILTER, and calls that fail FT, are left out.
    genotypes: "acaf_threshold.chr{chrom}.pgen"
    build: GRCh38
    kinship: relatedness.tsv          # i.s, j.s, kin
    diagnoses: conditions.csv         # person_id, source_concept_code, source_vocabulary, condition_start_datetime
    measurements: measurements.csv    # person_id, standard_concept_name, value_as_number, its units and date
    public: false                     # never true here: the program forbids publishing counts of 1 to 20

traits:
  chd:
    kind: binary
    icd9: [410, 411, 412, 414]
    icd10: [I21, I22, I24, I25]
    min_records: 2                    # people with one such record are neither cases nor controls
    weights:                          # the workbench may not reach the PGS Catalog, so upload its harmonised file
      - {file: PGS000018_hmPOS_GRCh38.txt.gz, includes_cohorts: []}
  ldl:
    kind: quantitative
    measurement: Cholesterol in LDL [Mass/volume] in Serum or Plasma
    unit: milligram per deciliter
    unit_factors: {mg/dL: 1, millimole per liter: 38.67, mmol/L: 38.67}
    missing_codes: [10000000]
    weights:
      - {file: ldl_weights.txt.gz, build: GRCh38, includes_cohorts: []}
