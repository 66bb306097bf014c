"""A worker in a process of its own: how it is started, and its main function."""

import json
import os
import signal
import subprocess
import sys
import threading
from typing import IO

import zmq

from liveoct import discovery
from liveoct.pipeline import Step
from liveoct.runtime.channel import ByValue, Channel, connect
from liveoct.runtime.plan import WorkerPlan
from liveoct.runtime.worker import Worker
from liveoct.threads import SINGLE_THREADED_LIBRARIES
from liveoct.wiring import Wired


def start(plan: WorkerPlan, endpoint: str, identity: bytes) -> subprocess.Popen[bytes]:
    """Not by `multiprocessing`, which would run a user's unguarded script again, and can't serve notebooks."""
    steps = [
        {
            "name": wired.step.name,
            "use": wired.step.use,
            "kind": wired.step.plugin.kind,
            "settings": wired.step.checked_settings().model_dump(mode="json", exclude_unset=True),
            "compute": wired.step.compute,
            "reads": wired.reads,
            "writes": wired.writes,
        }
        for wired in plan.steps
    ]
    order = {"endpoint": endpoint, "identity": identity.hex(), "steps": steps, "returns": sorted(plan.returns)}
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__} as child; child.main()"],
        stdin=subprocess.PIPE,
        bufsize=0,
        env=os.environ | SINGLE_THREADED_LIBRARIES,
        start_new_session=True,  # Ctrl-C is for the parent, which closes things in order
    )
    assert process.stdin
    process.stdin.write(json.dumps(order | {"path": sys.path}).encode() + b"\n")
    return process


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    lifeline = open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)  # noqa: SIM115
    order = json.loads(lifeline.readline())
    threading.Thread(target=_end_with_parent, args=(lifeline,), daemon=True).start()
    sys.path[:] = order["path"]
    steps = []
    for given in order["steps"]:
        name, use = given["name"], given["use"]
        step = Step(name, use, discovery.find(use, given["kind"]), name, given["settings"], compute=given["compute"])
        steps.append(Wired(step, given["reads"], given["writes"]))
    with zmq.Context() as context:
        channel = Channel(connect(context, order["endpoint"], bytes.fromhex(order["identity"])), ByValue())
        Worker(channel, order["returns"], batch=1).serve(steps)


def _end_with_parent(lifeline: IO[bytes]) -> None:
    lifeline.read()  # returns when the parent's end closes, however the parent died
    os._exit(1)
