"""Calling one stage or sink, and holding it to what it has declared."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from liveoct.model.buffers import copy_of
from liveoct.model.description import STANDARD_ARRAYS, ArraySpec, Description
from liveoct.model.errors import RunError
from liveoct.model.frame import Frame, Header, read_only
from liveoct.pipeline.wiring import SOURCE, Wired, key_of
from liveoct.sdk.deferred import Deferred

Columns = dict[str, Sequence[Any]]
"""By key: that array of each frame in a batch."""
_FROM_THE_SOURCE = key_of(SOURCE, "")


class Runner:
    """A step, instantiated. Its arrays and specs come and go by key; the plugin sees its own names."""

    def __init__(self, wired: Wired) -> None:
        self.wired, self.name, self.plugin = wired, wired.step.name, wired.step.plugin
        settings = dict(wired.step.checked_settings())
        target = self.plugin.target
        self.instance: Any = target(**settings) if inspect.isclass(target) else partial(target, **settings)
        self.fit: Mapping[str, Any] | None = wired.step.fit
        """The instance's, as the hub knows it."""
        if self.fit and self.plugin.fits:
            vars(self.instance).update(fit=self.fit)
        self._is_guest = not (self.plugin.trusted or wired.step.run_in == "process")
        """It is someone else's code, on memory that the recorder shares."""
        self.description: Description | None = None
        self._specs: dict[str, ArraySpec] = {}
        self._spares: dict[str, str] = {}

    def hook(self, name: str) -> Callable[..., Any]:
        """An optional method of the plugin."""
        return getattr(self.instance, name, lambda *_: None)

    def new_fit(self) -> Mapping[str, Any] | None:
        """What the stage has fitted since it was last asked."""
        if not self.plugin.fits or self.instance.fit is self.fit:
            return None
        self.fit = self.instance.fit
        return dict(self.fit or {})

    def can_use(self, available: Mapping[str, Any]) -> bool:
        """A stage needs all its arrays. A sink takes what a failure upstream has left."""
        present = [key in available for key in self.wired.reads.values()]
        if self.plugin.kind == "sink":
            return any(present) or any(key in available for key in self._spares.values())
        return all(present)

    def prepare(self, description: Description, specs: Mapping[str, ArraySpec]) -> dict[str, ArraySpec]:
        """The specs of what the step gives."""
        reads, writes = self.wired.reads, self.wired.writes
        spare = {name: specs[key] for name, key in self.wired.spares.items() if key in specs}
        own = description.changed(arrays=spare | {name: specs[key] for name, key in reads.items() if key in specs})
        self._spares = {name: self.wired.spares[name] for name in spare if spare[name].axes == own.arrays[name].axes}
        exact = self.hook("prepare")(own) or {}
        made_by = {
            "made_by": (*dict.fromkeys(step for spec in own.arrays.values() for step in spec.made_by), self.name)
        }
        self._specs = {n: own.complete(exact.get(n) or self._spec(n, specs)).model_copy(update=made_by) for n in writes}
        self._shapes = {name: spec.shape for name, spec in self._specs.items() if spec.axes is not None}
        self.description = own
        return {key: self._specs[name] for name, key in writes.items()}

    def run(self, headers: Sequence[Header], columns: Columns) -> None:
        """Add the results to `columns`. On the CPU, a batch is one frame."""
        (header,) = headers
        own = {name: self._lent(key, columns[key][0]) for name, key in self._keys() if key in columns}
        if self.plugin.kind == "sink":
            self.instance.write(Frame(header, own))
            return
        results = self._by_name(self.instance(*self._arguments(header, own)))
        columns.update({key: [self._checked(name, results[name])] for name, key in self.wired.writes.items()})

    def write_aside(self, header: Header, arrays: Mapping[str, Any]) -> None:
        own = {name: self._lent(key, arrays[key]) for name, key in self._keys() if key in arrays}
        self.instance.write_aside(Frame(header, own))

    def settle(self) -> None:
        """Wait for work that `run` has only started."""

    def _keys(self) -> tuple[tuple[str, str], ...]:
        """Spares first, so that the array itself wins where there is one."""
        return (*self._spares.items(), *self.wired.reads.items())

    def _lent(self, key: str, shared: np.ndarray | Deferred) -> np.ndarray:
        """A guest may reshape its own view. Raw data are copied, since libraries such as PyTorch ignore read-only."""
        array = np.asarray(shared)
        if not self._is_guest:
            return array
        return read_only(copy_of(array)) if key.startswith(_FROM_THE_SOURCE) else array.view()

    def _arguments(self, header: object, arrays: Mapping[str, Any]) -> list[Any]:
        context = {"description": self.description, "header": header}
        return [context.get(parameter.role, arrays.get(parameter.name)) for parameter in self.plugin.parameters]

    def _by_name(self, result: Any) -> dict[str, Any]:
        names = self.wired.writes.keys()
        if not isinstance(result, dict):
            values = result if isinstance(result, tuple) and len(names) > 1 else (result,)
            result = dict(zip(names, values, strict=True)) if len(values) == len(names) else {}
        if result.keys() != names:
            raise RunError(f"it must return {' and '.join(names)}, as a tuple or by name")
        return dict(result)

    def _spec(self, name: str, specs: Mapping[str, ArraySpec]) -> ArraySpec:
        """What the stage declares, on top of what it filters, or else of the standard array of that name."""
        array = self.wired.writes[name].partition("/")[2]
        base = STANDARD_ARRAYS.get(array) or STANDARD_ARRAYS.get(name) or ArraySpec()
        for key in self.wired.reads.values():
            if key.partition("/")[2] == array:
                base = specs[key].model_copy(update={"dtype": base.dtype})
        declared = self.plugin.gives[name]
        return base.model_copy(update={key: getattr(declared, key) for key in declared.model_fields_set})

    def _checked(self, name: str, value: Any) -> np.ndarray | Deferred:
        array = value if isinstance(value, Deferred) and self.plugin.trusted else np.asarray(value)
        if array.dtype.kind not in "biufc":
            raise RunError(f"it gave {type(value).__name__} for '{name}'; return an array of numbers")
        if array.dtype.kind == "c" and np.dtype(self._specs[name].dtype or complex).kind != "c":
            raise RunError(f"it gave complex numbers for '{name}'; return real ones, such as their squared magnitude")
        if array.shape != self._shapes.get(name, array.shape):
            raise RunError(f"it gave '{name}' the shape {array.shape}, but the shape must be {self._shapes[name]}")
        if isinstance(array, Deferred):
            return array
        # Someone else's stage may write to the same buffer again while this result is on its way.
        return read_only(array if self.plugin.trusted else copy_of(array, self._specs[name].dtype))
