"""Calling one stage or sink, and holding it to what it has declared."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from liveoct.buffers import copy_of
from liveoct.description import STANDARD_ARRAYS, ArraySpec, Description
from liveoct.errors import RunError
from liveoct.frame import Frame, Header, read_only
from liveoct.wire import Arrays
from liveoct.wiring import Wired


class Runner:
    """A step, instantiated. Its arrays and specs come and go by key; the plugin sees its own names."""

    def __init__(self, wired: Wired) -> None:
        self.wired, self.name, self.plugin = wired, wired.step.name, wired.step.plugin
        settings = dict(wired.step.checked_settings())
        target = self.plugin.target
        self.instance: Any = target(**settings) if inspect.isclass(target) else partial(target, **settings)
        self.description: Description | None = None
        self._specs: dict[str, ArraySpec] = {}

    def hook(self, name: str) -> Callable[..., Any]:
        """An optional method of the plugin."""
        return getattr(self.instance, name, lambda *_: None)

    def can_use(self, available: Mapping[str, Any]) -> bool:
        """A stage needs all its arrays. A sink takes what a failure upstream has left."""
        present = [key in available for key in self.wired.reads.values()]
        return all(present) or (self.plugin.kind == "sink" and any(present))

    def prepare(self, description: Description, specs: Mapping[str, ArraySpec]) -> dict[str, ArraySpec]:
        """The specs of what the step gives."""
        reads, writes = self.wired.reads, self.wired.writes
        own = description.changed(arrays={name: specs[key] for name, key in reads.items() if key in specs})
        exact = self.hook("prepare")(own) or {}
        self._specs = {name: own.complete(exact.get(name) or self._spec(name, specs)) for name in writes}
        self.description = own
        return {key: self._specs[name] for name, key in writes.items()}

    def run(self, header: Header, arrays: Mapping[str, np.ndarray]) -> Arrays:
        own = {name: arrays[key] for name, key in self.wired.reads.items() if key in arrays}
        if self.plugin.kind == "sink":
            self.instance.write(Frame(header, own))
            return {}
        context = {"description": self.description, "header": header}
        result = self.instance(*(context.get(p.role, own.get(p.name)) for p in self.plugin.parameters))
        names = list(self.wired.writes)
        if not isinstance(result, Mapping):
            values = result if isinstance(result, tuple) and len(names) > 1 else (result,)
            result = dict(zip(names, values, strict=True)) if len(values) == len(names) else {}
        if set(result) != set(names):
            raise RunError(f"it must return {' and '.join(names)}, as a tuple or by name")
        return {key: self._checked(name, result[name]) for name, key in self.wired.writes.items()}

    def _spec(self, name: str, specs: Mapping[str, ArraySpec]) -> ArraySpec:
        """What the stage declares, on top of what it filters, or else of the standard array of that name."""
        array = self.wired.writes[name].partition("/")[2]
        base = STANDARD_ARRAYS.get(array) or STANDARD_ARRAYS.get(name) or ArraySpec()
        for key in self.wired.reads.values():
            if key.partition("/")[2] == array:
                base = specs[key].model_copy(update={"dtype": base.dtype})
        declared = self.plugin.gives[name]
        return base.model_copy(update={key: getattr(declared, key) for key in declared.model_fields_set})

    def _checked(self, name: str, value: Any) -> np.ndarray:
        array, spec = np.asarray(value), self._specs[name]
        if array.dtype.kind not in "biufc":
            raise RunError(f"it gave {type(value).__name__} for '{name}'; return an array of numbers")
        if spec.axes is not None and array.shape != spec.shape:
            raise RunError(f"it gave '{name}' the shape {array.shape}, but the shape must be {spec.shape}")
        # Someone else's stage may write to the same buffer again while this result is on its way.
        return read_only(array if self.plugin.built_in else copy_of(array, spec.dtype))
