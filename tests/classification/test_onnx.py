"""Other people's networks, by their cards."""

import hashlib
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from scipy.special import expit

import liveoct
from liveoct import InputError, Pipeline
from liveoct.pipeline.recorded import recorded_pipeline
from liveoct_plugins.classification.onnx_session import Session
from support import cli, system, write

PUBLISHED = """
classes = ["cancer", "non-cancer"]
size_px = [200, 100]
median_px = 3
scaling = "log1p"
axes = "batch, depth, line, channel"
"""
IMAGES = {"content": "intensity", "noise_db": [0], "depth_pitch_um": 13.6, "line_pitch_um": 10}


@liveoct.stage(gives="surface")
def first_bright(intensity):
    return (intensity > 50).argmax(axis=1)


def classify(model, card, image, run_in="thread", surface="surface", **keys):
    table = {"settings": {"model": model, "card": write("card.toml", card)}, "run_in": run_in}
    results = liveoct.process(
        np.float32(image),
        Pipeline.load("onnx").with_stage(surface, "surface").with_stage("onnx", "classifier", **table),
        system=system(**IMAGES | keys),
    )
    return {name: array[0] for name, array in results.items() if name.startswith("tissue")}


def network(nodes, taken, given):
    ends = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in (("x", taken), ("y", given))
    )
    graph = helper.make_graph([helper.make_node(*node[:3], **dict(node[3:])) for node in nodes], "test", *ends)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), "net.onnx")
    return "net.onnx"


def under_a_surface(columns, surface_px, depths=300):
    image = np.zeros((len(columns), depths))
    for line, (column, top) in enumerate(zip(columns, np.broadcast_to(surface_px, len(columns)), strict=True)):
        image[line, top : top + len(column)] = column
    return image


def falling(d):
    return np.expm1(np.linspace(12, 12 - d, 200))


def test_the_published_network_gives_its_reference_outputs(data):
    image = under_a_surface([falling(d) for d in (1, 2, 3) for _ in range(100)] + [[0]] * 100, 40)
    results = classify(data / "brain-cnn/bframe_cnn.onnx", PUBLISHED, image, run_in="process")
    np.testing.assert_allclose(results["tissue_probability"][[50, 150, 250], 0], [0.9914, 0.7666, 0.1138], atol=1e-4)
    assert results["tissue_class"].tolist() == [0] * 200 + [1] * 100 + [-1] * 100
    assert results["tissue_layers"][250].tolist() == [-1] * 40 + [1] * 200 + [-1] * 60


def test_it_needs_no_more_than_a_card_beside_it(data):
    write("net.toml", PUBLISHED).with_suffix(".onnx").symlink_to(data / "brain-cnn/bframe_cnn.onnx")
    ran = cli("process", data / "callisto/bois.raw", "--pipeline", "onnx", "--model", "net.onnx", "--out", "out.npz")
    assert ran.returncode == 0, ran.stderr
    with np.load("out.npz") as results:
        assert results["class_names"].tolist() == ["cancer", "non-cancer"]
        assert (results["tissue_class"][0, 490:590] == -1).all() and (
            results["tissue_class"][0, :380] >= 0
        ).mean() > 0.95


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[200, 100]", "[100, 200]", r"size_px is \[100, 200\].*the network's input is \[.*200, 100, 1\]"),
        ("batch, depth, line, channel", "NCHW", "axes is batch, channel, depth, line"),
        ("batch, depth, line, channel", "NHW", "axes has 3 names"),
        ("batch, depth, line, channel", "depth, line", "axes is depth, line; begin with batch"),
        ('"non-cancer"', '"a", "b"', "classes has 3 names"),
        ('"log1p"', '"ln"', "scaling is 'ln'"),
        ('scaling = "log1p"', "", "'scaling' is missing"),
        ("median_px", "median", "did you mean 'median_px'"),
        ("median_px = 3", "output = 'pixel'", "output is 'pixel', but the network gives"),
        ("median_px = 3", "input_name = 'image'", "input_name is 'image'; give one of patch"),
        ("median_px = 3", "array = 'attenuation'", "array is 'attenuation', but the stage reads 'intensity'"),
        ("median_px = 3", "activation = 'softmax'", "the network gives probabilities"),
        ("median_px = 3", "simulated = true", "simulated is true"),
        ("median_px = 3", "instrument = 'other'", "instrument is 'other', but this run's is ''"),
        ("median_px = 3", "size_um = [9000, 200]", "size_um makes a patch 900 pixels deep"),
    ],
)
def test_a_wrong_card_names_its_field(data, old, new, words):
    with pytest.raises(InputError, match=words):
        classify(data / "brain-cnn/bframe_cnn.onnx", PUBLISHED.replace(old, new), np.ones((200, 300)))


def test_a_network_by_pixel_with_resampling_a_fixed_batch_and_one_logit():
    model = network([("Identity", ["x"], ["y"])], [1, 1, 40, 20], [1, 1, 40, 20])
    card = "classes = ['dark', 'bright']\nsize_px = [40, 20]\nsize_um = [800, 400]\naxes = 'NCHW'\noutput = 'pixel'\n"
    card += "scaling = 'db'\nmean = 27\nstd = 2\ntop_px = 2\n"
    image = under_a_surface([np.full(120, 100.0)] * 120, 30)
    image[50:90, 60:80] = 3000
    with pytest.raises(InputError, match="activation is 'none', but the network gives no probabilities"):
        classify(model, card, image)
    # A dim, level layer over a far brighter one is what fluid looks like, so the test gives the surface itself.
    results = classify(model, card + "activation = 'sigmoid'", image, surface=first_bright)
    expected = np.full(image.shape, -1)
    expected[:, 34:114], expected[50:90, 60:80] = 0, 1
    np.testing.assert_array_equal(results["tissue_layers"], expected)
    assert results["tissue_probability"][70, 1] == pytest.approx(0.25 * expit(3.886) + 0.75 * expit(-3.5), abs=1e-3)
    unfamiliar = classify(model, card + "activation = 'sigmoid'\nfamiliar = [20.5, 40]", image, surface=first_bright)[
        "tissue_class"
    ]
    assert unfamiliar.tolist() == [-1] * 40 + [0] * 80


def test_a_whole_frame_in_three_channels_with_lines_before_depth():
    nodes = [("Neg", ["x"], ["m"]), ("Concat", ["m", "x"], ["both"], ("axis", 3)), ("Softmax", ["both"], ["y"])]
    model = network(nodes, ["n", 32, 16, 3], ["n", 32, 16, 6])
    card = "classes = ['a', 'b', 'c', 'd', 'e', 'f']\nsize_px = [16, 32]\nwhole_frame = true\noutput = 'pixel'\n"
    card += "axes = ['batch', 'line', 'depth', 'channel']\nscaling = 'none'\nnormalise = 'z-score'"
    image = under_a_surface([np.full(48, 100.0)] * 64, 16, depths=64)
    image[:32, 32:] = 900
    layers = classify(model, card, image)["tissue_layers"]
    assert (layers[:, :16] == -1).all() and (layers[:30, 34:] == 3).all() and (layers[34:, 16:] == 0).all()


def test_a_provider_is_named_in_any_case_and_a_missing_one_is_an_error():
    model = network([("Identity", ["x"], ["y"])], [2, 1], [2, 1])
    assert Session(model, "CPUExecutionProvider", model)(np.ones((3, 1))).shape == (3, 1)
    for provider in ("TensorrtExecutionProvider", "azure"):
        with pytest.raises(InputError, match="lacks"):
            Session(model, provider, model)


def test_external_weights_and_the_card_belong_to_the_model(caplog):
    model = onnx.load(network([("MatMul", ["x", "w"], ["y"])], ["n", 2], ["n", 2]))
    model.graph.initializer.append(numpy_helper.from_array(np.eye(2, dtype=np.float32), "w"))
    onnx.save(model, "whole.onnx")
    name = "weights-" + "w" * 150  # whose length takes two bytes
    onnx.save(model, "net.onnx", save_as_external_data=True, location=name, size_threshold=0)
    card = write("net.toml", PUBLISHED)
    own = Pipeline.load("onnx").with_model("net.onnx")
    for path in (name, card):
        with pytest.raises(InputError, match="another input"):
            liveoct.run("simulator", own, record=path, force=True, headless=True)

    def warnings(record):
        caplog.clear()
        recorded_pipeline(record, (), "case.mcap")
        return [re.search(r"its (\w+) is not", text)[1] for text in caplog.messages]

    record = own.record()
    assert warnings(record) == []
    Path(name).write_bytes(bytes(16))
    assert warnings(record) == ["model"]
    write(card, PUBLISHED + "gain = 2")
    assert warnings(record) == ["model", "card"]
    released = Pipeline.load("onnx").with_model("whole.onnx").record()
    released["classifier"]["digests"] = {"model": hashlib.sha256(Path("whole.onnx").read_bytes()).hexdigest()}
    assert warnings(released) == []
