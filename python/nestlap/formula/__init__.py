"""Formulas: from text and a data frame to a model's columns and blocks, and again for new rows."""

from nestlap.formula.formula import Formula, Predictor
from nestlap.formula.parser import Parser
from nestlap.formula.readers import Arguments
from nestlap.formula.table import Table
from nestlap.formula.terms import unique_name

__all__ = ["Arguments", "Formula", "Parser", "Predictor", "Table", "unique_name"]
