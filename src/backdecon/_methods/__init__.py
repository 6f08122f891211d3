"""The deconvolution methods, on arrays. To add one, write its file and add its record to the table."""

from . import bmind, deconrnaseq, dwls, lsfit, nmf
from .contract import Method

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        nmf.METHOD,
        deconrnaseq.METHOD,
        lsfit.METHOD,
        dwls.METHOD,
        bmind.METHOD,
    )
}
