"""Which steps share a worker, where each worker runs, and in how many copies."""

from dataclasses import dataclass, field

from liveoct.model.errors import InputError
from liveoct.pipeline.step import Step
from liveoct.pipeline.wiring import SOURCE, Wired, giver_of
from liveoct.sdk.hooks import ShowsLateResults
from liveoct.sdk.plugin import Compute, Link, RunIn

CUDA_COPIES = 2  # one uploads while the other computes
CUDA_BATCH_FRAMES = 32
CUDA_BATCH_SAMPLES = 1 << 25


@dataclass(eq=False)
class WorkerPlan:
    """A run of steps that are called one after another."""

    run_in: RunIn
    copies: int
    link: Link
    compute: Compute
    batch: int
    """The most frames that a copy takes at once."""
    host: str | None = None
    timeout_s: float | None = None
    max_memory_mb: float | None = None
    steps: list[Wired] = field(default_factory=list)
    upstream: set["WorkerPlan"] = field(default_factory=set)
    returns: set[str] = field(default_factory=set)
    """The keys of the arrays that other workers need. What displays take is decided frame by frame."""

    @property
    def name(self) -> str:
        return self.steps[0].step.name

    @property
    def is_sink(self) -> bool:
        return self.steps[0].step.plugin.kind == "sink"

    @property
    def records(self) -> bool:
        return self.steps[0].step.records

    @property
    def subscribes(self) -> bool:
        """It is a display that chooses among what it takes, and can show late results."""
        step = self.steps[0].step
        return step.is_display and step.plugin.can(ShowsLateResults)

    @property
    def keeps_raw(self) -> bool:
        """It stores raw frames beside the results, so it takes a frame even if a stage has skipped it."""
        step = self.steps[0].step
        return self.is_sink and self.link == "every" and (step.takes or step.plugin.takes) == "all"

    @property
    def is_watched(self) -> bool:
        """Whether it is ended when it hangs. Our own threads wait only for the disk, which must get its time."""
        return self.run_in == "process" or not self.steps[0].step.plugin.trusted or self.timeout_s is not None

    @property
    def needs(self) -> set[str]:
        reads = {key for wired in self.steps for key in (*wired.reads.values(), *wired.spares.values())}
        return reads - {key for wired in self.steps for key in wired.writes.values()}

    @property
    def ancestors(self) -> set["WorkerPlan"]:
        found, pending = set(), list(self.upstream)
        while pending:
            if (worker := pending.pop()) not in found:
                found.add(worker)
                pending += worker.upstream
        return found


def plan_workers(steps: list[Wired], cores: int, frame_samples: int = 1) -> list[WorkerPlan]:
    """Workers, each after those that it reads from. A chain of trusted stages shares one."""
    workers: list[WorkerPlan] = []
    home: dict[str, WorkerPlan] = {}
    for wired in steps:
        worker = _placed(wired.step, cores, frame_samples)
        upstream = {home[giver] for giver in wired.givers - {SOURCE}}
        above = upstream.union(*(parent.ancestors for parent in upstream))
        twins = [w for w in workers if _are_twins(w.steps[0].step, wired.step) and above == w.ancestors]
        worker = next((w for w in (*upstream, *twins) if _can_join(w, worker, wired.step, upstream)), worker)
        if not worker.steps:
            workers.append(worker)
        worker.steps.append(wired)
        worker.upstream |= upstream - {worker}
        home[wired.step.name] = worker
    for worker in workers:
        if worker.steps[0].step.is_display:
            continue
        for key in worker.needs:
            if giver := home.get(giver_of(key)):
                giver.returns.add(key)
    return workers


def _placed(step: Step, cores: int, frame_samples: int) -> WorkerPlan:
    """A worker for this step alone, with no step in it yet."""
    plugin, run_in = step.plugin, _where_it_runs(step)
    if step.takes and plugin.kind == "stage":
        raise InputError(f"{step.where}: takes is for sinks; a stage's arrays are renamed with inputs")
    divisible = plugin.memory in ("none", "repeat")
    if (step.copies or 1) > 1 and not divisible:
        raise InputError(f"{step.where}: it remembers the whole {plugin.memory}, so it can't have copies; remove them")
    usual_copies, batch = cores, 1
    if step.compute == "cuda":
        usual_copies = CUDA_COPIES
        batch = min(max(CUDA_BATCH_SAMPLES // frame_samples, 1), CUDA_BATCH_FRAMES)
    if step.host or not (plugin.trusted and divisible):
        usual_copies = 1
    copies, link = step.copies or usual_copies, step.link or plugin.link or "fresh"
    return WorkerPlan(run_in, copies, link, step.compute, batch, step.host, step.timeout_s, step.max_memory_mb)


def _where_it_runs(step: Step) -> RunIn:
    plugin, is_object = step.plugin, not isinstance(step.use, str)
    if step.host and (step.run_in == "thread" or plugin.kind == "sink"):
        raise InputError(f"{step.where}: only a stage in a process can run on a host; remove host")
    run_in: RunIn
    if step.host:
        run_in = "process"
    elif step.run_in:
        run_in = step.run_in
    elif is_object and plugin.kind == "stage":
        run_in = "thread"
    else:
        run_in = plugin.run_in or ("thread" if plugin.trusted or is_object else "process")
    if run_in == "process" and is_object:
        raise InputError(f"{step.where}: a Python object runs in a thread; for a process, name it as 'file.py:name'")
    if step.max_memory_mb and run_in == "thread":
        raise InputError(f"{step.where}: max_memory_mb can't be held in a thread; add run_in = 'process'")
    return run_in


def _are_twins(one: Step, other: Step) -> bool:
    """Two maps, or two stages that apply a fit, share a worker too: a hop would cost more than either."""
    return one.plugin is other.plugin or (one.plugin.fits and other.plugin.fits)


def _can_join(worker: WorkerPlan, own: WorkerPlan, step: Step, upstream: set[WorkerPlan]) -> bool:
    """Whether `step` may be added to `worker` without making it wait for anyone new."""
    keys = ("run_in", "copies", "link", "compute", "host", "timeout_s", "max_memory_mb")
    alike = all(getattr(worker, key) == getattr(own, key) for key in keys)
    trusted = step.plugin.trusted and worker.steps[0].step.plugin.trusted
    return alike and trusted and step.plugin.kind == "stage" and upstream <= {worker, *worker.ancestors}
