"""Building a neural network for ONNX Runtime, which picks the processor's fastest instructions."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swaylab import telemetry

_DOMAINS = {"": 17, "com.microsoft": 1}
_ROTATED_TOGETHER = 64  # how many entries of a vector one rotation mixes
_ROWS_AT_ONCE = 32  # of a weight matrix; so few stay in the processor's cache while being rounded
_LARGEST_INLINE = 2**16  # bytes; a larger array is not copied into the graph


def load_runtime() -> Any:
    """Return the `onnxruntime` module, with its usage events switched off."""
    import onnxruntime

    # The variable comes too late if the user imported the library before swaylab.
    if telemetry.is_off("ORT_DISABLE_TELEMETRY"):
        onnxruntime.disable_telemetry_events()
    return onnxruntime


class Graph:
    """A Graph is a network under construction. Each node is known by the name of its output."""

    def __init__(self, quantised: bool) -> None:
        self._largest_weight = _largest_weight() if quantised else 0
        self._nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._arrays: dict[str, NDArray[Any]] = {}
        self._scaled: dict[str, tuple[str, str]] = {}

    def add_input(self, name: str, kind: type) -> str:
        """Add an input whose NumPy type is `kind`, and return the input's name."""
        from onnx import helper

        code = helper.np_dtype_to_tensor_dtype(np.dtype(kind))
        self._inputs.append(helper.make_tensor_value_info(name, code, None))
        return name

    def node(self, operator: str, *inputs: str | NDArray[Any], **attributes: Any) -> str:
        """Add an operator whose `inputs` are node names or constant arrays, and return its name."""
        from onnx import helper

        output = f"n{len(self._nodes)}"
        names = [
            each if isinstance(each, str) else f"{output}.{at}" for at, each in enumerate(inputs)
        ]
        self._arrays |= {n: a for n, a in zip(names, inputs, strict=True) if not isinstance(a, str)}
        domain, _, kind = operator.rpartition(".")
        self._nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def linear(self, x: str, weight: NDArray[Any], bias: NDArray[Any], exact: bool = False) -> str:
        """Add the layer x Wᵀ + b, and return its name.

        In eight bits, each token and each output has a scale of its own. A few huge entries would
        leave the others hardly any of the eight bits. So x and W are first rotated alike, which
        spreads such entries out and does not change the product.

        Args:
            x: The name of the input node.
            weight: W, as (outputs, inputs).
            bias: b, with one value for each output.
            exact: Whether to keep float32 even in a quantised graph.
        """
        if exact or not self._largest_weight:
            return self.node("Add", self.node("MatMul", x, weight.T.copy()), bias)
        from scipy.linalg import hadamard

        block = math.gcd(weight.shape[1], _ROTATED_TOGETHER)
        rotation = hadamard(block, np.float32) / np.float32(block**0.5)
        if x not in self._scaled:
            self._scaled[x] = self._scale(self._rotate(x, rotation))
        scaled, size = self._scaled[x]
        weight = (weight.reshape(-1, block) @ rotation).reshape(weight.shape)
        rounded = np.empty(weight.shape[::-1], np.int8)
        steps = np.empty(len(weight), np.float32)
        for start in range(0, len(weight), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            rotated = weight[rows]
            steps[rows] = np.maximum(np.abs(rotated).max(axis=1), 1e-20) / self._largest_weight
            rotated /= steps[rows, None]
            rounded[:, rows] = np.rint(rotated, out=rotated).astype(np.int8).T
        product = self.node("com.microsoft.DynamicQuantizeMatMul", scaled, rounded, steps)
        return self.node("Add", self.node("Mul", product, size), bias)

    def _rotate(self, x: str, rotation: NDArray[np.float32]) -> str:
        blocks = self.node("Reshape", x, np.array([-1, len(rotation)], np.int64))
        return self.node("Reshape", self.node("MatMul", blocks, rotation), self.node("Shape", x))

    def _scale(self, x: str) -> tuple[str, str]:
        """Return two nodes: each token divided by its largest entry, and that entry."""
        size = self.node("ReduceMax", self.node("Abs", x), axes=[-1])
        size = self.node("Add", size, np.array(1e-20, np.float32))
        return self.node("Div", x, size), size

    def session(self, output: str, threads: int) -> Any:
        """Return a session that computes `output`, and free the graph's copy of the weights."""
        from onnx import TensorProto, helper, numpy_helper

        onnxruntime = load_runtime()
        large = {name: a for name, a in self._arrays.items() if a.nbytes > _LARGEST_INLINE}
        tensors = [numpy_helper.from_array(a, n) for n, a in self._arrays.items() if n not in large]
        for name, array in large.items():
            code = helper.np_dtype_to_tensor_dtype(array.dtype)
            tensor = TensorProto(name=name, dims=array.shape, data_type=code)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=name)
            tensors.append(tensor)
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
        graph = helper.make_graph(self._nodes, "network", self._inputs, outputs, tensors)
        versions = [helper.make_opsetid(*each) for each in _DOMAINS.items()]
        model = helper.make_model(graph, opset_imports=versions, ir_version=9)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Otherwise the runtime's idle threads would spin while the generator needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in large.values()]
        options.add_external_initializers(list(large), values)
        self._arrays = {}
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )


@cache
def _largest_weight() -> int:
    """Return the largest 8-bit weight that is safe on this processor.

    On an x86 processor without VNNI instructions, sums of full 8-bit products overflow.
    """
    graph = Graph(quantised=False)
    weights = np.full((64, 16), 127, np.int8)
    x = graph.add_input("x", np.float32)
    product = graph.node("com.microsoft.DynamicQuantizeMatMul", x, weights, np.ones(16, np.float32))
    sums = graph.session(product, 1).run(None, {"x": np.ones((8, 64), np.float32)})[0]
    return 127 if np.allclose(sums, 64 * 127) else 63
