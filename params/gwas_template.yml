# A template for fitting your own scores from GWAS files, or from a GWAS of your own cohort.
# Copy it next to your files, change the names, and try it with `prsbook run STUDY.yml --check`.
# Paths are relative to this file.
name: my_gwas

cohorts:
  biobank:                            # gives the LD, and the people on whom scores are tuned and tested
    genotypes: "chr{chrom}.pgen"      # .bed, .pgen, .vcf.gz, .bcf or .bgen; whole, or with {chrom}
    build: GRCh37
    people: people.csv                # without an outcome, only the methods that need no tuning are fitted
    id_column: IID
    public: false

# Labels each person's ancestry. With several ancestries, give this or an `ancestry` column.
# reference: {genotypes: 1kg.bed, people: 1kg.tsv, id_column: sample, label_column: super_pop, build: GRCh37}

# variants:
#   keep: hapmap3.txt                 # the methods are made for about a million variants
#   genetic_map: "map_chr{chrom}.txt"
#   annotations: baseline.tsv.gz      # for SBayesRC and PolyPred
# ld_references:                      # by ancestry; by default, LD comes from the cohort
#   EAS: {prscs: ldblk_1kg_eas}       # or a folder for `sbayesrc` or `ldpred2`

traits:
  height:
    kind: quantitative                # or binary; then give each file's `cases` and `controls` if it lacks them
    column: height
    gwas:
      - {file: height_eur.tsv.gz, ancestry: EUR, build: GRCh37, includes_cohorts: []}
      # - {file: height_eas.tsv.gz, ancestry: EAS, build: GRCh37, includes_cohorts: []}
      # - {file: "munged_chr{chrom}.tsv.gz", format: mungesumstats}   # where the header fits two layouts
      # - {cohort: biobank}           # a GWAS of the cohort's discovery split
    # discovery_sets:                 # compared with one another and with `all`
    #   european: {ancestries: [EUR]}

# parameters:
#   methods: {names: [ldpred2, prscs, sbayesrc]}
