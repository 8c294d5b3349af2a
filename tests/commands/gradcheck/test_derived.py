"""`warp gradcheck` on `affine_sample` and `splat`: a fault planted in any of their derivatives is found."""

import numpy as np
import pytest

from support.cli import refused, succeeds, warp
from warpcli import functional

QUICK = ("--mode", "linear", "--padding", "zeros", "--json")


@pytest.fixture
def picture(tmp_path, rng):
    np.save(tmp_path / "picture.npy", rng.random((6, 7)))
    return tmp_path / "picture.npy"


def steeper(tensor):
    """The same values, with 1% more gradient."""
    return tensor + 0.01 * (tensor - tensor.detach()).nan_to_num()


def bent(tensor):
    """The same values and gradient, with another second derivative."""
    return tensor + (tensor - tensor.detach()).square()


def worst_failures(run):
    return {row["name"]: row["worst"] for row in run.json["sections"][0]["rows"] if row["result"] == "failed"}


@pytest.mark.parametrize(("spoil", "quantity"), [(steeper, "d/dtheta"), (bent, "d2/dtheta dtheta")])
def test_a_wrong_derivative_in_theta_fails(picture, monkeypatch, spoil, quantity):
    right = functional.affine_sample
    monkeypatch.setattr(functional, "affine_sample", lambda image, theta, **rest: right(image, spoil(theta), **rest))
    run = warp("gradcheck", picture, "--op", "affine-sample", *QUICK)
    found = {row: worst["quantity"] for row, worst in worst_failures(run).items()}
    assert run.code == 1 and found == {"between pixels": quantity, "pixel centres": quantity}


@pytest.mark.parametrize("wrong", ["u", "field", "weights"])
def test_a_wrong_gradient_of_splat_fails(picture, monkeypatch, wrong):
    def spoilt(values, field, *, reduce, weights):
        inputs = {"u": values, "field": field, "weights": weights}
        inputs[wrong] = steeper(inputs[wrong])
        return right(inputs["u"], inputs["field"], reduce=reduce, weights=inputs["weights"])

    right = functional.splat
    monkeypatch.setattr(functional, "splat", spoilt)
    failures = worst_failures(warp("gradcheck", picture, "--op", "splat", "--order", 1, *QUICK))
    assert {failures[row]["quantity"] for row in ("between pixels", "pixel centres")} == {f"d/d{wrong}"}


def test_a_signal_can_be_splatted_but_has_no_affine_sample(tmp_path, rng):
    np.save(tmp_path / "signal.npy", rng.random(30))
    report = succeeds("gradcheck", tmp_path / "signal.npy", "--op", "affine-sample,splat", *QUICK).json
    assert [section["op"] for section in report["sections"]] == ["splat"]
    assert "1D" in refused("gradcheck", tmp_path / "signal.npy", "--op", "affine-sample")
