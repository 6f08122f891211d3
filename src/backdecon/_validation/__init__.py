"""How far a result can be trusted: held-out genes, the fit of each sample, reliability and calibration."""
