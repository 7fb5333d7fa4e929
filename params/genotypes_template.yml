# A template for a biobank with genotypes, and scores whose weights are published.
# Copy it next to your files, change the names, and try it with `prsbook run STUDY.yml --check`.
# Paths are relative to this file.
name: my_biobank

cohorts:
  biobank:
    genotypes: "chr{chrom}.pgen"      # .bed, .pgen, .vcf.gz, .bcf or .bgen; whole, with {chrom}, or a list
    # sample_file: project.sample     # one sample file for all BGEN files
    build: GRCh37
    people: people.csv                # a row per person, with age, sex and the outcomes
    id_column: IID
    # kinship: king.kin0              # pairs of relatives, if you have them; else they are found from the genotypes
    # diagnoses: icd.csv              # id, code, version, date
    # index_date: 2022-07-01          # the day on which everyone's age is taken
    public: false                     # true only for open data: single people and small counts are then shown

# A panel of known ancestries, such as 1000 Genomes. Without one, PCs come from the cohort itself.
# reference: {genotypes: 1kg.bed, people: 1kg.tsv, id_column: sample, label_column: super_pop, build: GRCh37, public: true}

traits:
  chd:
    kind: binary                      # or quantitative
    column: chd                       # or icd10: [I21, I22]; without an outcome, scoring and agreement still run
    # prevalence: 0.06                # in the population; for the liability scale and absolute risk
    # risk_factors: [smoking, ldl]    # columns of the people table, or other traits
    weights:
      - PGS000018                     # downloaded from the PGS Catalog, once
      - {file: my_weights.txt.gz, build: GRCh37, includes_cohorts: []}   # the cohorts that helped to make it
    # comparators: [PGS000018]        # compared with the ensemble instead of entering it

# variants:
#   chains: [{file: hg38ToHg19.over.chain.gz, from: GRCh38, to: GRCh37}]   # for files on another build
