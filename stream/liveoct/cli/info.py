"""`liveoct info`."""

import json
from pathlib import Path

from liveoct.cli.options import JsonOption, SetOption, SystemOption
from liveoct.cli.printing import printable
from liveoct.sdk.settings import parse_assignments
from liveoct.session import api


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
        return
    gaps = [f"{gap['frames']} from frame {gap['first_seq']}, {gap['cause']}" for gap in facts["gaps"]]
    facts |= {"gaps": "; ".join(gaps) or "none", "pipeline": ", ".join(facts["pipeline"]), **facts.pop("system")}
    events = facts.pop("events")
    for key, value in facts.items():
        if value not in (None, "", ()):
            print(f"{key:<18} {value:.6g}" if isinstance(value, float) else f"{key:<18} {printable(value)}")
    for event in events:
        what = event.get("text", event.get("step", event.get("locked", "")))
        print(printable(f"{event['kind']:<18} at frame {event['seq']}: {what}"))
