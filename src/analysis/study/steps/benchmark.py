"""Declares the benchmark's table for the stages that load it."""

from analysis.evaluation.performance import COLUMNS
from analysis.study.registry import declare
from analysis.study.samples import evaluation_settings

declare("performance", COLUMNS)

benchmark_yardstick = evaluation_settings
