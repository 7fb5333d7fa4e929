# A template for UK Biobank, with its files as the Research Analysis Platform exports them.
# Copy it next to your files, change the names, and try it with `prsbook run STUDY.yml --check`.
# Paths are relative to this file.
name: uk_biobank

cohorts:
  ukb:
    # eid, p31 (sex), p21022 (age at recruitment), p22009_a1, p22009_a2, ... (PCs), and the traits' fields.
    # Older headers, such as 31-0.0 and f.31.0.0, are found too.
    people: participants.csv
    # eid, p41270 and p41271 (lists of codes), and their dates p41280_a0, ... and p41281_a0, ...
    # With p53_i0 and p21022 in it, the dates become ages. hesin_diag serves too, without dates.
    diagnoses: participants.csv
    genotypes: "ukb22828_c{chrom}_b0_v3.bgen"   # with X and XY, whose own .sample files must lie beside them
    sample_file: ukb22828_c1_b0_v3.sample
    build: GRCh37
    kinship: ukb_rel.dat              # ID1, ID2, Kinship
    public: false

traits:
  chd:
    kind: binary
    icd9: [410, 411, 412, 414]
    icd10: [I21, I22, I24, I25]
    weights:
      # Many published scores were made in UK Biobank. Say so, with includes_cohorts: [ukb], and they are not judged here.
      - {file: chd_weights.txt.gz, build: GRCh37, includes_cohorts: []}
  sleep:
    kind: quantitative
    column: p1160_i0                  # hours
    missing_codes: [-1, -3, Do not know, Prefer not to answer]   # as raw codes, or as their meanings
    weights:
      - {file: sleep_weights.txt.gz, build: GRCh37, includes_cohorts: []}
