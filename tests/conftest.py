import pytest
from reference_data import synthetic_bulk, synthetic_cells

import backdecon as bd


@pytest.fixture
def cells():
    """240 simulated cells with `cell_type`, `donor` and `subtype`."""
    return synthetic_cells()


@pytest.fixture
def bulk():
    """12 simulated samples with `subtype`."""
    return synthetic_bulk()


@pytest.fixture
def mdata(cells, bulk):
    return bd.pp.combine(cells, bulk)


@pytest.fixture(params=["synthetic", "real"])
def case(request):
    """Each set of the original programs' results."""
    return request.param
