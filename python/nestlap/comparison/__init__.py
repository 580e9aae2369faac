"""Leave-out predictive scores, calibration, and the comparison of fits."""
