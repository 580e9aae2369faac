"""The exceptions and warnings that nestlap raises."""


class ModelError(ValueError):
    """Input that cannot be right. The message names the place, the cause and the remedy."""


class FitError(RuntimeError):
    """A fit that cannot be finished. The message names the theta at which it failed."""


class ModelWarning(UserWarning):
    """A model that can be fitted but is probably not the one intended."""


class ReliabilityWarning(UserWarning):
    """A result that its own diagnostics reject, returned because no better is at hand."""
