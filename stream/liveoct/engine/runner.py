"""Calling one stage or sink, and holding it to what it has declared."""

import inspect
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from liveoct.engine.withheld import WITHHELD, is_withheld
from liveoct.ipc.messages import Fit, Informed, Specs
from liveoct.model.buffers import copy_of
from liveoct.model.description import STANDARD_ARRAYS, ArraySpec, Description
from liveoct.model.errors import RunError
from liveoct.model.frame import Event, Frame, Gap, Header, read_only
from liveoct.pipeline.wiring import SOURCE, Wired, array_of, giver_of, key_of
from liveoct.sdk import hooks
from liveoct.sdk.deferred import Deferred

Columns = dict[str, Sequence[Any]]
"""By key: that array of each frame in a batch."""
_FROM_THE_SOURCE = key_of(SOURCE, "")


class Runner:
    """A step, instantiated. Its arrays and specs come and go by key; the plugin sees its own names."""

    works_in_background = False
    """Whether `run` only starts the work, and `wait` must follow."""

    def __init__(self, wired: Wired) -> None:
        self.wired, self.name, self.plugin = wired, wired.step.name, wired.step.plugin
        self.is_sink = self.plugin.kind == "sink"
        settings = dict(wired.step.checked_settings())
        target = self.plugin.target
        self.instance: Any = target(**settings) if inspect.isclass(target) else partial(target, **settings)
        self._fit = wired.step.fit
        """The instance's, as the hub knows it."""
        self._fits = self.plugin.fits
        if self._fit and self._fits:
            vars(self.instance).update(fit=self._fit)
        in_thread = wired.step.run_in != "process"
        self._is_guest = in_thread and not self.plugin.trusted
        """It is someone else's code, on memory that the recorder shares."""
        self._passes_lazily = in_thread and self.plugin.trusted
        """Whoever takes its lazy results makes them. Else its own worker does, where a crash or a hang is caught."""
        self.lazy: set[str] = set()
        """The keys of the lazy results that this worker must be asked for."""
        self.description: Description | None = None
        self._specs: Specs = {}
        self._spares: dict[str, str] = {}
        self._occasional: list[str] = []
        """The names of the inputs that don't come with every frame."""
        self._side_keys: set[str] = set()
        """Of those, the source's. A frame just lacks these, where a stage would give the marker."""
        self._optional = set() if self.is_sink else {own.name for own in self.plugin.parameters if own.optional}

    def prepare(self, description: Description, specs: Specs) -> Specs:
        """The specs of what the step gives."""
        reads, writes = self.wired.reads, self.wired.writes
        spare = {name: specs[key] for name, key in self.wired.spares.items() if key in specs}
        inputs = spare | {name: specs[key] for name, key in reads.items() if key in specs}
        self._spares = {name: self.wired.spares[name] for name in spare if spare[name].axes == inputs[name].axes}
        own = description.changed(arrays=inputs)
        exact = self.instance.prepare(own) if isinstance(self.instance, hooks.Prepares) else None
        earlier_steps = dict.fromkeys(step for spec in inputs.values() for step in spec.made_by)
        self._side_keys = {key for key in reads.values() if giver_of(key) == SOURCE}
        self._side_keys.discard(key_of(SOURCE, description.raw_name))
        self._occasional = [
            name
            for name, spec in inputs.items()
            if name in reads and (spec.per != "frame" or spec.sparse or reads[name] in self._side_keys)
        ]
        awaited = [inputs[name] for name in self._occasional if name not in self._optional]
        self._specs = {}
        for name in writes:
            spec = own.complete((exact or {}).get(name) or self._declared_spec(name, specs))
            self._specs[name] = _as_rare_as(spec, awaited).model_copy(update={"made_by": (*earlier_steps, self.name)})
        self._shapes = {name: spec.shape for name, spec in self._specs.items() if spec.axes is not None}
        self.description = own
        return {key: self._specs[name] for name, key in writes.items()}

    def can_use(self, available: Mapping[str, Any]) -> bool:
        """A stage needs all results that it reads. A sink takes what a failure upstream has left."""
        keys = self.wired.reads.values()
        if self.is_sink:
            takes_only_side_arrays = bool(keys) and self._side_keys.issuperset(keys)
            return takes_only_side_arrays or any(key in available for key in (*keys, *self._spares.values()))
        return all(key in available or key in self._side_keys for key in keys)

    def run(self, headers: Sequence[Header], columns: Columns, taken: Sequence[Sequence[str]]) -> None:
        """Add the results to `columns`. `taken` has the keys that leave the worker, for each frame."""
        withheld = self._withheld_in(columns) if self._occasional else set()
        if self.is_sink:
            if own := self._inputs(columns, withheld):
                self.instance.write(Frame(headers[0], own))
        elif withheld <= self._optional:
            columns.update(self._compute(headers, columns, withheld, taken))
        else:
            columns.update({key: [self._checked(name, None)] * len(headers) for name, key in self.wired.writes.items()})

    def _withheld_in(self, columns: Columns) -> set[str]:
        """All frames of a batch are alike in this."""
        withheld = set()
        for name in self._occasional:
            column = columns.get(self.wired.reads[name])
            if column is None or is_withheld(column[0]):
                withheld.add(name)
        return withheld

    def _compute(
        self, headers: Sequence[Header], columns: Columns, withheld: set[str], taken: Sequence[Sequence[str]]
    ) -> Columns:
        """On the CPU, a batch is one frame."""
        results = self._by_name(self.instance(*self._arguments(headers[0], self._inputs(columns, withheld))))
        outputs: Columns = {}
        for name, key in self.wired.writes.items():
            result = results[name]
            if isinstance(result, Deferred) and not self._passes_lazily:
                self.lazy.add(key)
                if key in taken[0]:
                    result = _made(name, result)
            outputs[key] = [self._checked(name, result)]
        return outputs

    def _inputs(self, columns: Columns, withheld: set[str]) -> dict[str, np.ndarray]:
        present = ((name, key) for name, key in self._keys() if key in columns and name not in withheld)
        return {name: self._lent(key, columns[key][0]) for name, key in present}

    def wait(self) -> None:
        """For work that `run` has only started."""

    def new_fit(self) -> Fit | None:
        """What the stage has fitted since it was last asked."""
        if not self._fits or self.instance.fit is self._fit:
            return None
        self._fit = self.instance.fit
        return dict(self._fit or {})

    @property
    def address(self) -> str | None:
        return self.instance.address if self.is_sink and isinstance(self.instance, hooks.Serves) else None

    def tell_of(self, gap: Gap) -> None:
        if isinstance(self.instance, hooks.HearsGaps):
            self.instance.on_gap(gap)

    def notify(self, event: Event) -> None:
        if isinstance(self.instance, hooks.HearsEvents):
            self.instance.on_event(event)

    def inform(self, status: Mapping[str, Any], answer: Informed) -> None:
        """Fills in the answer as far as the sink gets."""
        if isinstance(self.instance, hooks.HearsStatus):
            answer.facts = dict(self.instance.on_status(status) or {})
        if isinstance(self.instance, hooks.GivesEvents):
            answer.events = [Event(*event) for event in self.instance.take_events() or ()]
        if isinstance(self.instance, hooks.Subscribes):
            answer.subscription = self.instance.wishes()

    def show_late(self, header: Header, arrays: Mapping[str, Any]) -> None:
        own = {name: self._lent(key, arrays[key]) for name, key in self._keys() if key in arrays}
        self.instance.write_aside(Frame(header, own))

    def close(self, complete: bool) -> None:
        if isinstance(self.instance, hooks.Closes):
            self.instance.close(complete)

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

    def _by_name(self, result: Any) -> Mapping[str, Any]:
        names = self.wired.writes.keys()
        if isinstance(result, dict):
            if result.keys() == names:
                return result
        elif len(names) == 1 or result is None:
            return dict.fromkeys(names, result)
        elif isinstance(result, tuple) and len(result) == len(names):
            return dict(zip(names, result, strict=True))
        raise RunError(f"it must return {' and '.join(names)}, as a tuple or by name")

    def _declared_spec(self, name: str, specs: Specs) -> ArraySpec:
        """What the stage declares, on top of what it filters, or else of the standard array of that name."""
        array = array_of(self.wired.writes[name])
        base = STANDARD_ARRAYS.get(array) or STANDARD_ARRAYS.get(name) or ArraySpec()
        for key in self.wired.reads.values():
            if array_of(key) == array:
                base = specs[key].model_copy(update={"dtype": base.dtype})
        declared = self.plugin.gives[name]
        return base.model_copy(update={key: getattr(declared, key) for key in declared.model_fields_set})

    def _checked(self, name: str, value: Any) -> np.ndarray | Deferred:
        if value is None and not self._specs[name].is_owed_by_each_frame:
            return WITHHELD
        if value is None:
            raise RunError(f"it gave NoneType for '{name}'; return an array, or declare per='group' or sparse=True")
        array = value if isinstance(value, Deferred) else np.asarray(value)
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


def _as_rare_as(spec: ArraySpec, awaited: list[ArraySpec]) -> ArraySpec:
    """A stage is called only for the frames that have all `awaited` arrays."""
    if not awaited:
        return spec
    if spec.per == "frame" and any(other.per == "group" for other in awaited):
        return spec.model_copy(update={"per": "group"})
    return spec.model_copy(update={"sparse": True})


def _made(name: str, lazy: Deferred) -> np.ndarray:
    array = np.asarray(lazy.make())
    if array.shape != lazy.shape:
        raise RunError(f"it made the shape {array.shape} for '{name}', but its Deferred has the shape {lazy.shape}")
    return array
