"""The deconvolution methods, on arrays. To add one, write its file and add its record to the table."""

from . import bayesprism, bmind, deconf, deconrnaseq, dwls, lsfit, momf, music, nmf, nusvr, rad, robust, scaden
from .contract import Method

DEFAULT_METHOD = "robust"
PAPER_METHODS = ["deconrnaseq", "lsfit", "dwls", "nmf", "deconf_original", "deconf_fast", "bmind", "rad", "scaden"]

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        robust.METHOD,
        nmf.METHOD,
        scaden.METHOD,
        momf.METHOD,
        deconf.ORIGINAL,
        deconf.FAST,
        rad.METHOD,
        deconrnaseq.METHOD,
        lsfit.METHOD,
        dwls.METHOD,
        bmind.METHOD,
        music.METHOD,
        nusvr.METHOD,
        bayesprism.METHOD,
    )
}
