"""What stops a comparison, and what a new process has to load."""

import subprocess
import sys

import pytest

import backdecon as bd


def compare(mdata, first, options):
    methods = {"first": first, **{name: name for name in options}}
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=methods, options=options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"momf": {"round": 5}}, "no option 'round'"),
        ({"momf": {"solver": "EM"}}, "no solver 'EM'"),
        ({"momf": {"rounds": "5"}}, "`rounds`"),
        ({"momf": {"rounds": 0}}, "rounds=0"),
        ({"bayesprism": {"malignant": "tumor"}}, "'tumor' is not a cell type"),
        ({"scaden": {"device": "gpu"}}, "cannot use device='gpu'"),
    ],
)
def test_a_mistyped_option_is_refused_before_any_method_runs(mdata, options, message):
    if "scaden" in options:
        pytest.importorskip("torch")
    with pytest.raises((TypeError, ValueError), match=message):
        compare(mdata, lambda *_: pytest.fail("a method ran"), options)


def test_ctrl_c_ends_a_comparison_and_stores_nothing(mdata):
    def interrupted(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare(mdata, interrupted, {"lsfit": {}})
    assert not mdata["bulk"].obsm


def test_a_saved_reference_is_used_without_heavy_imports(cells, bulk, tmp_path):
    bd.pp.reference(cells, "cell_type", donor_key="donor").write_h5ad(tmp_path / "reference.h5ad")
    bulk.write_h5ad(tmp_path / "bulk.h5ad")
    code = """if True:
        import sys, anndata, mudata
        before = set(sys.modules)
        import backdecon as bd
        mdata = bd.pp.combine(*map(anndata.read_h5ad, sys.argv[1:]))
        bd.tl.deconvolve(mdata)
        bd.get.proportions(mdata)
        print(*set(sys.modules) - before)
    """
    command = [sys.executable, "-c", code, tmp_path / "reference.h5ad", tmp_path / "bulk.h5ad"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"numba", "scipy.linalg", "scipy.optimize", "scipy.stats", "sklearn", "matplotlib"} & set(loaded)
