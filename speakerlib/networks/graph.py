"""An ONNX graph that is ready to run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import numpy as np

from speakerlib.errors import InputError
from speakerlib.networks.hub import from_extra

_ONLY_FATAL = 4  # The runtime would log each error beside raising it.


def runtime() -> ModuleType:
    """Imports ONNX Runtime, which would report its use to its maker unless it is told not to."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return from_extra("onnxruntime")


@contextmanager
def _refusing(problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The runtime's errors have no base class of their own.
        raise InputError(f"{problem} ({' '.join(str(error).split())[-200:]})") from None


class Graph:
    """A run takes only the caller's thread, so no result depends on `nj`. Threads may run one graph side by side."""

    def __init__(self, content: bytes, name: str) -> None:
        """`name` is for messages."""
        onnxruntime = runtime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL
        # A graph may name other files that hold its weights. None can lie under this path.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        with _refusing(f"{name} is damaged, or is not a whole network in one ONNX file; fetch or export it again"):
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)
            self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        self.name = name
        self.inputs = self._session.get_inputs()  # Each has a name, a type and a shape.

    def run(self, values: np.ndarray) -> np.ndarray:
        """Returns the last output for the one input."""
        with _refusing(f"{self.name} cannot take an input of the shape {values.shape}; choose another network"):
            return np.asarray(self._session.run(None, {self.inputs[0].name: values})[-1], np.float32)
