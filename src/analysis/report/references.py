"""The papers that the methods text may cite, each under the words by which it is cited."""

import pandas as pd

METHOD_SOURCES = {
    "maxct": "Privé 2019",
    "sct": "Privé 2019",
    "lassosum2": "Privé 2022",
    "ldpred2": "Privé 2020",
    "ldpred2_auto": "Privé 2020",
    "prscs": "Ge 2019",
    "prscsx": "Ruan 2022",
    "sbayesrc": "Zheng 2024",
    "nps": "Chun 2020",
    "polypred": "Weissbrod 2022",
}
_REFERENCES = {
    "Benjamini 1995": "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a practical and powerful "
    "approach to multiple testing. J R Stat Soc B",
    "Blanche 2013": "Blanche P, Dartigues JF, Jacqmin-Gadda H. Estimating and comparing time-dependent areas under "
    "receiver operating characteristic curves for censored event times with competing risks. Stat Med",
    "Bulik-Sullivan 2015": "Bulik-Sullivan BK, et al. LD Score regression distinguishes confounding from polygenicity "
    "in genome-wide association studies. Nat Genet",
    "Chun 2020": "Chun S, et al. Non-parametric polygenic risk prediction via partitioned GWAS summary statistics. "
    "Am J Hum Genet",
    "Cox 1972": "Cox DR. Regression models and life-tables. J R Stat Soc B",
    "DeLong 1988": "DeLong ER, DeLong DM, Clarke-Pearson DL. Comparing the areas under two or more correlated "
    "receiver operating characteristic curves: a nonparametric approach. Biometrics",
    "Ge 2019": "Ge T, et al. Polygenic prediction via Bayesian regression and continuous shrinkage priors. Nat Commun",
    "Grambsch 1994": "Grambsch PM, Therneau TM. Proportional hazards tests and diagnostics based on weighted "
    "residuals. Biometrika",
    "Harrell 1982": "Harrell FE, et al. Evaluating the yield of medical tests. JAMA",
    "Pencina 2008": "Pencina MJ, et al. Evaluating the added predictive ability of a new marker: from area under the "
    "ROC curve to reclassification and beyond. Stat Med",
    "Privé 2019": "Privé F, et al. Making the most of clumping and thresholding for polygenic scores. Am J Hum Genet",
    "Privé 2020": "Privé F, Arbel J, Vilhjálmsson BJ. LDpred2: better, faster, stronger. Bioinformatics",
    "Privé 2022": "Privé F, et al. Identifying and correcting for misspecifications in GWAS summary statistics and "
    "polygenic scores. HGG Adv",
    "Ruan 2022": "Ruan Y, et al. Improving polygenic prediction in ancestrally diverse populations. Nat Genet",
    "Rubin 1987": "Rubin DB. Multiple imputation for nonresponse in surveys. Wiley",
    "Shrout 1979": "Shrout PE, Fleiss JL. Intraclass correlations: uses in assessing rater reliability. Psychol Bull",
    "Vickers 2006": "Vickers AJ, Elkin EB. Decision curve analysis: a novel method for evaluating prediction models. "
    "Med Decis Making",
    "Weissbrod 2022": "Weissbrod O, et al. Leveraging fine-mapping and multipopulation training data to improve "
    "cross-population polygenic risk scores. Nat Genet",
    "Zheng 2024": "Zheng Z, et al. Leveraging functional genomic annotations and genome coverage to improve polygenic "
    "prediction of complex traits within and between ancestries. Nat Genet",
    "Zou 2005": "Zou H, Hastie T. Regularization and variable selection via the elastic net. J R Stat Soc B",
}


def references_in(text: str) -> pd.DataFrame:
    """List the papers that a text cites."""
    rows = [(cited, f"{words}, {cited[-4:]}.") for cited, words in _REFERENCES.items() if f"({cited})" in text]
    return pd.DataFrame(rows, columns=["cited_as", "paper_in_full"])
