"""A fitted classifier as one ONNX file: an image of any size in; its label, probabilities and `known` out.

With a good class it also gives the `score` and the `fault_map`.
"""

import importlib.util
import json
import logging
import threading
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fewshot.classifier.faults import PatchMethod
from fewshot.classifier.model import Model
from fewshot.encoders.encoder import Encoder
from fewshot.errors import FewshotError, InputError
from fewshot.matching.names import SET_METRICS

SNIPPET = """\
import numpy as np, onnxruntime
from fewshot import load_image  # reads every kind of file as the app does, and loads no torch

session = onnxruntime.InferenceSession("classifier.onnx")
image = load_image("photo.jpg")
label, probabilities, known = session.run(["label", "probabilities", "known"], {"image": np.asarray(image)})
print(label[0] if known[0] else "none of these", probabilities.max())
"""

_OPSET = 20
_EXPORTING = threading.Lock()  # torch's tracer keeps global state


class _Whole(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.encoder = Encoder(model.method_.encoder.checkpoint, "cpu", "fp32")
        self.network, self.scorer, self.step = self.encoder.network, model.scorer_, model.method_.step
        self.keep, self.has_maps = model.keep, model.has_fault_maps_
        self.needs_patches = self.has_maps and not isinstance(model.method_, PatchMethod)
        self.outputs = ["best", "probabilities", "known"]
        if inspection := self.scorer.inspection:
            inspection.threshold(self.keep)
            self.outputs += ["score", "fault_map"] if self.has_maps else ["score"]

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        inputs = self.encoder.normalise(pixels.round().clamp(0, 255) / 255)  # as Pillow's resizing gives them
        patches = self.network.patches(inputs) if self.needs_patches else None
        features = self.scorer.features(self.step(inputs, self.network), patches)
        scores = self.scorer.scores(features, self.keep)
        outputs = [scores.logits.argmax(-1), scores.logits.softmax(-1)[0], scores.known]
        if inspection := self.scorer.inspection:
            outputs.append(scores.score)
            if self.has_maps:
                outputs.append(inspection.distance.maps(features.differences)[0])
        return tuple(outputs)


def check_exportable(metric: str) -> None:
    if not importlib.util.find_spec("onnxscript"):
        raise FewshotError("ONNX export needs two more packages: pip install onnx onnxscript")
    if metric not in SET_METRICS:
        raise InputError(f"{metric} can't be exported to ONNX. Choose from: {', '.join(SET_METRICS)}.")


def to_onnx(model: Model) -> bytes:
    """The file answers for one image at a time, with all that the classifier learnt when it was fitted."""
    check_exportable(model.method_.metric)
    if model.encoder_ is None:
        raise InputError("ONNX export needs an encoder, and precomputed features have none.")
    whole = _Whole(model).eval()
    size = whole.encoder.size
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with _EXPORTING, warnings.catch_warnings(action="ignore"), torch.no_grad():
        names: dict[str, Any] = {"input_names": ["pixels"], "output_names": whole.outputs}
        program = torch.onnx.export(
            whole, (torch.zeros(1, 3, size, size),), opset_version=_OPSET, verbose=False, **names
        )
    assert program is not None
    return _wrapped(
        program.model_proto,
        size,
        whole.encoder.card.preprocessing["resize"].endswith("bilinear"),
        [str(label) for label in model.classes_],
    )


def _wrapped(proto: Any, size: int, bilinear: bool, classes: list[str]) -> bytes:
    """Put Pillow's antialiased resizing before the graph, and the class names after it."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    graph = proto.graph
    constants = {"first_axis": [0], "input_shape": [1, 3, size, size], "class_names": np.array(classes, object)}
    graph.initializer.extend(numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items())
    resizing: dict[str, Any] = {
        "mode": "linear" if bilinear else "cubic",
        "cubic_coeff_a": -0.5,
        "antialias": 1,
        "exclude_outside": 1,
    }
    before = [
        helper.make_node("Transpose", ["image"], ["image_planes"], perm=[2, 0, 1]),
        helper.make_node("Unsqueeze", ["image_planes", "first_axis"], ["image_batch"]),
        helper.make_node("Cast", ["image_batch"], ["image_floats"], to=TensorProto.FLOAT),
        helper.make_node("Resize", ["image_floats", "", "", "input_shape"], ["pixels"], **resizing),
    ]
    for node in graph.node:
        node.ClearField("metadata_props")  # stack traces, with this machine's paths
    for node in reversed(before):
        graph.node.insert(0, node)
    graph.node.append(helper.make_node("Gather", ["class_names", "best"], ["label"]))
    graph.input[0].CopyFrom(helper.make_tensor_value_info("image", TensorProto.UINT8, ["height", "width", 3]))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("label", TensorProto.STRING, [1]))
    helper.set_model_props(proto, {"classes": json.dumps(classes)})
    onnx.checker.check_model(proto)
    return proto.SerializeToString()
