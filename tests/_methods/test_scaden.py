import anndata as ad
import numpy as np
import pytest
from reference_data import given
from scipy import sparse

import backdecon as bd
from backdecon._methods import scaden, scaden_network
from backdecon._reference.sampling import CellSample


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_mixtures_hold_what_their_labels_say():
    # Each type has a gene of its own, and cells differ in size.
    types = np.array([2, 0, 1, 3, 0, 2, 2])
    totals = np.arange(1.0, 8)
    cells = CellSample(sparse.csr_array(np.eye(4)[types] * totals[:, None]), totals, types)
    mixtures, fractions = scaden.simulate(cells, 4, np.random.default_rng(0))

    np.testing.assert_allclose(mixtures / 1e6, fractions)
    np.testing.assert_allclose(fractions.mean(axis=0), 0.25, atol=0.03)
    n_present = np.count_nonzero(fractions, axis=1)
    assert np.mean(n_present[:500] == 4) > 0.9
    assert set(n_present[500:]) == {1, 2, 3}


def test_transform_stretches_each_sample():
    np.testing.assert_allclose(scaden.transform(np.array([[1.0, 3, 31], [5, 5, 5]])), [[0, 0.25, 1], [0, 0, 0]])


def test_training_without_dead_units_equals_a_plain_loop(torch, monkeypatch):
    data = np.random.default_rng(0)
    inputs, targets = data.uniform(0.6, 0.8, (200, 30)), data.dirichlet(np.ones(3), 200)
    unseen = data.random((20, 30))
    retire, widths = scaden_network._retire_dead_units, []

    def recording(parameters, *others):
        retired = retire(parameters, *others)
        widths.append(len(parameters[0]))
        return retired

    monkeypatch.setattr(scaden_network, "_retire_dead_units", recording)
    architecture = scaden_network.Architecture((32, 16), (0, 0))
    predict = scaden_network.train(architecture, inputs, targets, np.random.default_rng(1), steps=300, device="cpu")

    rng = np.random.default_rng(1)
    start = [torch.tensor(values, requires_grad=True) for values in scaden_network._glorot((30, 32, 16, 3), rng)]
    rng.integers(2**63)  # the seed of the dropout

    def network(x):
        w1, b1, w2, b2, w3, b3 = start
        return (((torch.tensor(x) @ w1.T + b1).relu() @ w2 + b2).relu() @ w3 + b3).softmax(dim=1)

    optimiser = torch.optim.Adam(start, lr=1e-4, eps=1e-7)
    for _, batch in zip(range(300), scaden_network._batches(200, rng), strict=False):
        optimiser.zero_grad()
        ((network(inputs[batch]) - torch.tensor(targets[batch])) ** 2).mean().backward()
        optimiser.step()

    assert widths[-1] < 28
    np.testing.assert_allclose(predict(unseen), network(unseen).detach(), atol=1e-4)


def test_learns_the_fractions(torch, mdata):
    bd.tl.deconvolve(mdata, "cell_type", method="scaden", steps=100)
    assert bd.get.proportions(mdata).corrwith(given("truth_cell_fraction")).min() > 0.9


def test_depends_on_its_seed_alone(torch, cells, bulk):
    def run(bulk, rng):
        mdata = bd.pp.combine(cells, bulk.copy())
        bd.tl.deconvolve(mdata, "cell_type", method="scaden", steps=3, rng=rng)
        return bd.get.proportions(mdata).iloc[0]

    state = torch.get_rng_state()
    first = run(bulk, 0)
    np.testing.assert_allclose(run(bulk[:1, ::-1], 0), first, atol=1e-6)
    assert not np.allclose(run(bulk, 1), first, atol=1e-3)
    assert torch.equal(torch.get_rng_state(), state)


def briefly_trained(cells, bulk, **options):
    mdata = bd.pp.combine(cells, bulk)
    bd.tl.deconvolve(mdata, "cell_type", method="scaden", steps=2, **options)
    return bd.get.proportions(mdata)


def test_ignores_the_defaults_of_pytorch(torch, cells, bulk, monkeypatch, request):
    monkeypatch.setattr(scaden_network, "RETIRE_EVERY", 1)
    usual = briefly_trained(cells, bulk)
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    # Any tensor that is not put on the device asked for lands on one that holds no data.
    with torch.device("meta"), torch.no_grad():
        np.testing.assert_array_equal(briefly_trained(cells, bulk, device=torch.device("cpu")), usual)


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "meta"])
def test_refuses_a_device_that_it_cannot_train_on(torch, cells, bulk, device):
    with pytest.raises(ValueError, match=f"cannot use device='{device}'"):
        briefly_trained(cells, bulk, device=device)


def test_batches_of_samples_change_nothing(torch, cells, bulk, monkeypatch):
    whole = briefly_trained(cells, bulk)
    monkeypatch.setattr(scaden, "_SAMPLES_PER_BATCH", 5)
    np.testing.assert_allclose(briefly_trained(cells, bulk), whole, atol=1e-6)


def test_cells_on_disk_or_in_dask_give_the_same_fractions(torch, cells, bulk, tmp_path):
    wanted = briefly_trained(cells.copy(), bulk)
    cells.write_h5ad(tmp_path / "cells.h5ad")
    backed = ad.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    np.testing.assert_allclose(briefly_trained(backed, bulk), wanted, atol=1e-6)
    backed.file.close()
    cells.X = pytest.importorskip("dask.array").from_array(cells.X, chunks=(70, -1), asarray=False)
    np.testing.assert_allclose(briefly_trained(cells, bulk), wanted, atol=1e-6)


def test_refuses_to_answer_untrained(torch, mdata):
    with pytest.raises(ValueError, match="steps=0"):
        bd.tl.deconvolve(mdata, "cell_type", method="scaden", steps=0)


def test_says_how_to_install_torch(mdata, monkeypatch):
    monkeypatch.setattr("backdecon._methods.choice.find_spec", lambda _: None)
    with pytest.raises(ImportError, match="pip install"):
        bd.tl.deconvolve(mdata, "cell_type", method="scaden")
