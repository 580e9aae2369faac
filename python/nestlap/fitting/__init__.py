"""The modes of fitting. Each checks its options, calls the core, and returns a `Fit`."""

from nestlap.fitting import prior as prior  # Importing it gives `Model` its prior's draws.
