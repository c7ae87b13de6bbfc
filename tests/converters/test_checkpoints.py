import argparse
from pathlib import Path

import numpy as np
import pytest
import torch
from edgeface_converters.networks import mobilefacenet
from edgeface_converters.recognition import load_checkpoint
from safetensors.torch import save_file
from torch import nn

from edgeface import PackError


class AttributeDict(dict):
    """As Lightning stores hyperparameters."""


class Toucher:
    """Makes a file if its pickle is ever run."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return np.save, (str(self.path), [0])


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return mobilefacenet.treb1en(dimensions=128)


def prefixed(prefix, network):
    return {prefix + key: value for key, value in network.state_dict().items()}


def load(content, folder, stage="embedder", key=None, **how):
    torch.save(content, path := folder / "model.pth", **how)
    return load_checkpoint(path, stage, key)[1]


def assert_same(loaded, network):
    image = torch.linspace(-1, 1, 3 * 112 * 112).reshape(1, 3, 112, 112)
    with torch.no_grad():
        assert torch.equal(loaded(image), network.eval()(image))


WRAPPERS = {
    "DataParallel": lambda net: prefixed("module.", net),
    "compiled": lambda net: prefixed("_orig_mod.module.", net),
    "state_dict": lambda net: {"state_dict": net.state_dict(), "epoch": 3, "best": np.float64(0.9)},
    "resume": lambda net: {"state_dict_backbone": net.state_dict(), "fc": {"weight": torch.ones(9, 128)}},
    "sub-centres beside it": lambda net: net.state_dict() | {"head.kernel": torch.ones(3 * 7, 128)},
    "PyTorch 0.3": lambda net: {
        key: value for key, value in net.state_dict().items() if "tracked" not in key
    },
    "whole model": lambda net: {"model": nn.DataParallel(net), "arguments": argparse.Namespace(lr=0.1)},
    "Lightning": lambda net: {
        "state_dict": prefixed("model.backbone.", net) | {"model.loss.weight": torch.ones(21, 128)},
        "hyper_parameters": AttributeDict(lr=0.1, data=Path("faces")),
        "optimizer_states": [{"state": {0: {"momentum_buffer": torch.ones(3)}}}],
    },
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_the_usual_wrappers_load(network, tmp_path, wrapper):
    assert_same(load(WRAPPERS[wrapper](network), tmp_path), network)


def test_safetensors_and_the_old_format_load(network, tmp_path):
    save_file(network.state_dict(), path := tmp_path / "model.safetensors")
    assert_same(load_checkpoint(path, "embedder")[1], network)
    assert_same(load(network.state_dict(), tmp_path, _use_new_zipfile_serialization=False), network)


def test_a_pickle_is_never_run(network, tmp_path):
    content = {"state_dict": network.state_dict(), "extra": Toucher(tmp_path / "touched.npy")}
    assert_same(load(content, tmp_path), network)
    with pytest.raises(PackError, match="state_dict"):
        load(content, tmp_path, _use_new_zipfile_serialization=False)
    assert not (tmp_path / "touched.npy").exists()


def test_of_several_networks_one_must_be_chosen(network, tmp_path):
    content = {"model": mobilefacenet.treb1en(128).state_dict(), "ema": network.state_dict()}
    with pytest.raises(PackError, match=r"embedder\.key to model or ema"):
        load(content, tmp_path)
    assert_same(load(content, tmp_path, key="ema"), network)


def test_a_partial_match_names_the_nearest_family_and_the_keys(network, tmp_path):
    state = network.state_dict() | {"prob.weight": torch.ones(3, 128), "conv1.prelu.weight": torch.ones(1)}
    del state["conv_45.project.bn.bias"]
    with pytest.raises(PackError) as refusal:
        load(state, tmp_path)
    for part in [
        "nearest is MobileFaceNet (TreB1eN)",
        "1 missing: conv_45.project.bn.bias",
        "1 unexpected: prob.weight",
        "conv1.prelu.weight is [1], not [64]",
    ]:
        assert part in str(refusal.value)


def test_unfit_checkpoints_are_refused_with_the_cause(network, tmp_path):
    with pytest.raises(PackError, match="Give it as the embedder"):
        load(network.state_dict(), tmp_path, "detector")
    with pytest.raises(PackError, match=r"not finite in bn\.bias"):
        load(network.state_dict() | {"bn.bias": torch.full([128], torch.nan)}, tmp_path)
    with pytest.raises(PackError, match="holds no weights"):
        load({"epoch": 1}, tmp_path)


@pytest.mark.parametrize("content", [b"", b"<!DOCTYPE html>", b"PK\x03\x04 cut short"])
def test_a_bad_download_is_refused(tmp_path, content):
    (path := tmp_path / "model.pth").write_bytes(content)
    with pytest.raises(PackError, match="Download it again"):
        load_checkpoint(path, "embedder")
