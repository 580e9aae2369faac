"""What fitting leaves behind: the posterior's parts, their summaries and the verdict on them."""

from nestlap.results.result import Result

__all__ = ["Result"]
