"""A speaker network that is small enough to build in a test."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SHERPA = {"framework": "3d-speaker", "sample_rate": "16000", "normalize_samples": "1"}


def graph_bytes(nodes, weights, shape=("N", "T", 80), metadata=SHERPA, input_name="x"):
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(input_name, TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [own if isinstance(own, TensorProto) else numpy_helper.from_array(own, name) for name, own in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, metadata)
    return model.SerializeToString()


def write_network(path, metadata=SHERPA, input_name="x", seed=0, dim=32):
    """Its vector is a random projection of how far each band strays from its mean, against the other bands."""
    projection = np.random.default_rng(seed).standard_normal((80, dim)).astype(np.float32)
    nodes = [
        helper.make_node("Abs", [input_name], ["distance"]),
        helper.make_node("ReduceMean", ["distance"], ["spread"], axes=[1], keepdims=0),
        helper.make_node("MatMul", ["spread", "projection"], ["y"]),
    ]
    weights = {"projection": projection - projection.mean(axis=0)}
    path.write_bytes(graph_bytes(nodes, weights, metadata=metadata, input_name=input_name))
    return path
