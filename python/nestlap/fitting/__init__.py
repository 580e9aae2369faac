"""The modes of fitting. Each checks its options, calls the core, and returns a `Fit`."""
