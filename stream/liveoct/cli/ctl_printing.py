"""How `liveoct ctl` prints the replies of commands."""

import json
from collections.abc import Mapping
from typing import Any

from liveoct.session.replies import RunStatus


def print_json(reply: Mapping[str, Any]) -> None:
    print(json.dumps(reply, indent=2, default=lambda array: array.tolist()))


def print_reply(reply: Mapping[str, Any]) -> None:
    if "text" not in reply:
        print_json(reply)
    elif "config_version" in reply:
        print(f"{reply['text']} (configuration {reply['config_version']})")
    else:
        print(reply["text"])


def print_status(status: RunStatus) -> None:
    rate = f"{status['lines_per_s']:,.0f} lines/s"
    print(f"{status['source']}: {status['acquired']} frames, {rate}, {status['lost']} lost")
    state = [f"Configuration {status['config_version']}"]
    if status["locked"]:
        state.append("locked")
    if status["ended"]:
        state.append("source ended")
    print(", ".join(state))
    if status["recording_path"]:
        minutes = status.get("disk_minutes_left")
        left = f", {minutes:,.0f} minutes of disk left" if minutes else ""
        print(f"Recording to {status['recording_path']}{left}")
    if status["console"]:
        print(f"Console: {status['console']}")
    row = "{:<16}{state:<12}{run_in:<12}{processed:>10}{skipped:>9}{failed:>8}{restarts:>10}{cost:>10}"
    titles = {key: key for key in ("state", "processed", "skipped", "failed", "restarts")}
    print("\n" + row.format("", run_in="runs in", cost="ms/frame", **titles))
    for name, step in (status["stages"] | status["sinks"]).items():
        print(row.format(name, cost=f"{step['cost_ms'] or 0:.2f}", **step))
    for alarm in status["alarms"]:
        print(f"ALARM {alarm}")
