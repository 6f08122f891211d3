"""The graphical model of backward deconvolution, on arrays."""
