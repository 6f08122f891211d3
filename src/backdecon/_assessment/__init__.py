"""How far a result can be trusted, on arrays: residuals, unexplained content, calibration and scores."""
