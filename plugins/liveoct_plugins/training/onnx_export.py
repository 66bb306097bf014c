"""A trained network as ONNX. PyTorch's own exporter needs more packages, and stores this computer's paths."""

from typing import Any

from onnx import TensorProto, helper, numpy_helper
from torch import nn

OPSET, IR_VERSION = 17, 8  # old enough for any ONNX Runtime in use


def as_onnx(network: nn.Sequential, shape: tuple[int, ...]) -> bytes:
    """From `input` (n, *shape) to `scores` (n, class)."""
    names = ["input", *(f"layer{index}" for index in range(1, len(network))), "scores"]
    nodes, weights = [], []
    for layer, taken, given in zip(network, names, names[1:], strict=False):
        kind, tensors, attributes = _operator(layer)
        own = [numpy_helper.from_array(t.detach().numpy(), f"{given}.{index}") for index, t in enumerate(tensors)]
        nodes.append(helper.make_node(kind, [taken, *(weight.name for weight in own)], [given], **attributes))
        weights += own
    graph_input = helper.make_tensor_value_info("input", TensorProto.FLOAT, ("n", *shape))
    graph_output = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ("n", network[-1].out_features))  # type: ignore[arg-type]
    graph = helper.make_graph(nodes, "liveoct", [graph_input], [graph_output], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    return bytes(model.SerializeToString())


def _operator(layer: nn.Module) -> tuple[str, list[Any], dict[str, Any]]:
    match layer:
        case nn.Conv2d():
            return "Conv", [layer.weight], {"strides": layer.stride, "pads": [1] * 4}
        case nn.BatchNorm2d():
            tensors = [layer.weight, layer.bias, layer.running_mean, layer.running_var]
            return "BatchNormalization", tensors, {"epsilon": layer.eps}
        case nn.MaxPool2d():
            return "MaxPool", [], {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}
        case nn.Linear():
            return "Gemm", [layer.weight, layer.bias], {"transB": 1}
    return {nn.ReLU: "Relu", nn.Flatten: "Flatten"}[type(layer)], [], {}
