"""The deconvolution methods, on arrays. To add one, write its file and add its record to the table."""

from . import bmind, deconf, deconrnaseq, dwls, lsfit, nmf, rad
from .contract import Method

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        nmf.METHOD,
        deconf.ORIGINAL,
        deconf.FAST,
        rad.METHOD,
        deconrnaseq.METHOD,
        lsfit.METHOD,
        dwls.METHOD,
        bmind.METHOD,
    )
}
