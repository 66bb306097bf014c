"""A step's way from the pipeline to the worker that calls it, which may be in another process."""

from dataclasses import replace

from liveoct.discovery import loading
from liveoct.discovery.finding import Foreign
from liveoct.engine.card import check_card
from liveoct.engine.runner import Runner
from liveoct.ipc.messages import StepOrder, as_array
from liveoct.model.errors import InputError
from liveoct.pipeline.step import Step
from liveoct.pipeline.wiring import Wired


def as_order(wired: Wired) -> StepOrder:
    step = wired.step
    foreign = step.plugin if isinstance(step.plugin, Foreign) else None
    assert isinstance(step.use, str)
    return StepOrder(
        name=step.name,
        use=step.use,
        kind=step.plugin.kind,
        where=step.where,
        compute=step.compute,
        settings=dict(step.settings),
        reads=dict(wired.reads),
        writes=dict(wired.writes),
        code=step.plugin.code,
        text=as_array(foreign.text if foreign else None),
        texts=foreign.declared.texts if foreign else {},
    )


def loaded(step: Wired | StepOrder) -> Wired:
    """With the plugin itself, in the version that the pipeline names."""
    if isinstance(step, StepOrder):
        return _from_order(step)
    foreign = step.step.plugin
    if not isinstance(foreign, Foreign):
        return step
    plugin = loading.load(foreign.reference, foreign.kind, foreign.text)
    return replace(step, step=replace(step.step, plugin=plugin))


def _from_order(order: StepOrder) -> Wired:
    text = order.text.tobytes()
    plugin = loading.load(order.use, order.kind, text)
    if order.code and order.code != loading.digest(text, loading.own_modules(plugin, order.use)):
        raise InputError("its files here differ from those that the run has loaded; reload it, or copy them here")
    step = Step(order.name, order.use, plugin, order.where, order.settings, run_in="process", compute=order.compute)
    return Wired(step, order.reads, order.writes)


def runner_for(wired: Wired) -> Runner:
    if wired.step.compute == "cpu":
        return Runner(wired)
    check_card()
    from liveoct.engine.cuda import CudaRunner

    return CudaRunner(wired)
