"""Scores and verdicts that say whether a result can be trusted."""
