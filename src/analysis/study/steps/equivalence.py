"""This declares what the equivalence stage hands on: a row per score, and a true/false column per set."""

from analysis.evaluation.equivalence import ASSOCIATED, KEYS, STATISTICAL
from analysis.study.registry import declare

declare(
    "equivalent_sets", [*KEYS, "score", "note", "accuracy", ASSOCIATED, STATISTICAL, "verdict"], optional=["rope_*"]
)
