"""Declares the benchmark's table for the stages that load it."""

from analysis.evaluation.performance import COLUMNS
from analysis.study.registry import declare

declare("performance", COLUMNS)
