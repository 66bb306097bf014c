"""`liveoct info`."""

import json
from collections.abc import Mapping
from pathlib import Path

from liveoct.cli.printing import printable
from liveoct.options import JsonOption, SetOption, SystemOption
from liveoct.sdk.settings import parse_assignments
from liveoct.session import info as api


def info(
    path: Path,
    system: SystemOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what a file or folder holds."""
    facts = api.info(path, system, parse_assignments(assignments or ()))
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        _print_facts(facts)
        for event in facts["events"]:
            _print_event(event)


def _print_facts(facts: api.FileInfo) -> None:
    gaps = [f"{gap['frames']} from frame {gap['first_seq']}, {gap['cause']}" for gap in facts["gaps"]]
    lines = {key: value for key, value in facts.items() if key not in ("system", "events")}
    lines["gaps"] = "; ".join(gaps) or "none"
    lines["side_arrays"] = ", ".join(facts["side_arrays"])
    lines["pipeline"] = ", ".join(facts["pipeline"])
    lines.update(facts["system"])
    for key, value in lines.items():
        if isinstance(value, float):
            print(f"{key:<18} {value:.6g}")
        elif value not in (None, "", ()):
            print(f"{key:<18} {printable(value)}")


def _print_event(event: Mapping[str, object]) -> None:
    details = [event[key] for key in ("text", "step", "locked") if key in event]
    print(printable(f"{event['kind']:<18} at frame {event['seq']}: {details[0] if details else ''}"))
