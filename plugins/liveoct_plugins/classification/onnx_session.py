"""A network in ONNX Runtime."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from liveoct import InputError

Provider = Annotated[str, Field(description="An execution provider of ONNX Runtime, such as cpu, cuda or tensorrt.")]
_SUFFIX = "ExecutionProvider"


class Session:
    """On one thread, which never spins: copies of a stage are what spends the cores."""

    def __init__(
        self, network: bytes | str, provider: str, where: str, input_name: str = "", output_name: str = ""
    ) -> None:
        import onnxruntime  # slow, and only the stage's own process needs it

        onnxruntime.disable_telemetry_events()
        available = {name.removesuffix(_SUFFIX).lower(): name for name in onnxruntime.get_available_providers()}
        available.pop("azure", None)  # it would send the scans to a server
        chosen = available.get(provider.strip().lower().removesuffix(_SUFFIX.lower()))
        if not chosen:
            raise InputError(
                f"provider is '{provider}', which this ONNX Runtime lacks; install a build that has it, "
                f"or choose from {', '.join(available)}"
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        try:
            self._session = onnxruntime.InferenceSession(network, options, providers=[chosen], enable_fallback=False)
        except Exception as error:  # its errors have no common base
            raise InputError(f"{where} can't be loaded by {chosen} ({error!s:.300}); copy or export it again") from None
        if self._session.get_providers()[0] != chosen:
            raise InputError(f"provider is '{provider}', which could not start; check its libraries and its driver")
        inputs = self._session.get_inputs()
        if len(inputs) != 1:
            raise InputError(f"{where} has {len(inputs)} inputs; export it with one")
        self.input = _named(inputs, input_name, f"{where}: input_name")
        self.output = _named(self._session.get_outputs(), output_name, f"{where}: output_name")

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        """In one go, unless the network has a fixed size of batch."""
        size = self.input.shape[0] if self.input.shape and isinstance(self.input.shape[0], int) else len(batch)
        element = self.input.type.removeprefix("tensor(").removesuffix(")")
        dtype = {"float": "float32", "double": "float64"}.get(element, element)
        if "int" in dtype:
            batch = np.rint(batch).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        outputs = []
        for first in range(0, len(batch), size):
            part = batch[first : first + size]
            if len(part) < size:
                part = np.resize(part, (size, *part.shape[1:]))
            outputs += self._session.run([self.output.name], {self.input.name: np.ascontiguousarray(part, dtype)})
        return np.concatenate(outputs)[: len(batch)]


def _named(choices: list[Any], name: str, where: str) -> Any:
    found = [choice for choice in choices if choice.name == name or (not name and len(choices) == 1)]
    if not found:
        raise InputError(f"{where} is '{name}'; give one of {', '.join(choice.name for choice in choices)}")
    return found[0]
