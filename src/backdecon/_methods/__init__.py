"""The deconvolution methods, on arrays. To add one, write its file and add its record to the table."""

from . import nmf
from .contract import Method

METHODS: dict[str, Method] = {
    method.name: method
    for method in (
        nmf.METHOD,
    )
}
