"""Whether the instrument still measures right: the age of its calibration, its signal, and the reference phantom."""

from datetime import datetime, timedelta

import numpy as np

import liveoct
from liveoct import LineFlag, Pipeline, System
from liveoct_plugins.readiness.device import KeptFrames
from liveoct_plugins.readiness.finding import Verdict

MIN_TISSUE_SHARE, MAX_SATURATED_SHARE = 0.2, 0.01
PHANTOM_TOLERANCE = 0.1


def calibration_age(system: System, max_days: float) -> tuple[Verdict, str]:
    remedy = "run liveoct calibrate, and give its file with --system"
    if system.simulated and not system.calibrated_at:
        return "not checked", "a simulated instrument doesn't drift"
    try:
        calibrated_at = datetime.fromisoformat(system.calibrated_at).astimezone()
    except ValueError:
        return "FAILED", f"calibrated_at is '{system.calibrated_at}', which is no date; {remedy}"
    days = (datetime.now().astimezone() - calibrated_at) / timedelta(days=1)
    if days < -1:
        return "FAILED", f"calibrated_at is {system.calibrated_at}, in the future; check this computer's clock"
    text = f"{max(days, 0):.0f} days"
    if days > max_days:
        return "FAILED", f"{text}, over {max_days:g}; {remedy}"
    return "ok", text


def signal(frames: KeptFrames) -> tuple[Verdict, str]:
    results = liveoct.process(frames, Pipeline.load("structure").pruned_to(["surface"]))
    flags = results.get("line_flags", np.zeros(1, np.uint8))
    saturated = np.mean((flags & LineFlag.SATURATED) > 0)
    if saturated > MAX_SATURATED_SHARE:
        return "FAILED", f"{saturated:.0%} of the lines are saturated; lower the light, or tilt the sample"
    share = np.isfinite(results["surface"]).mean()
    if share < MIN_TISSUE_SHARE:
        remedy = "turn the light on, and bring the phantom into range"
        return "FAILED", f"only {share:.0%} of the lines show a sample; {remedy}"
    return "ok", f"{share:.0%} of the lines show a sample, and {saturated:.1%} are saturated"


def reference_phantom(frames: KeptFrames) -> tuple[Verdict, str]:
    stored = frames.description.system.phantom_per_mm
    if not (stored or frames.description.depth_pitch_mm):
        return "not checked", "it needs the pixel pitch, and phantom_per_mm in the system file"
    rows = liveoct.process(frames, Pipeline.load("attenuation").pruned_to(["en_face"]))["en_face"]
    if not np.isfinite(rows).any():
        return "FAILED" if stored else "not checked", "no attenuation can be measured; put the phantom under the probe"
    now = float(np.nanmedian(rows))
    if not stored:
        advice = f"if that is the phantom, put phantom_per_mm = {now:.2f} in the system file"
        return "not checked", f"it reads {now:.2f}/mm; {advice}"
    text = f"it reads {now:.2f}/mm, and {stored:g} is stored"
    if abs(now / stored - 1) > PHANTOM_TOLERANCE:
        return "FAILED", f"{text}; check that it is the right phantom, clean the probe, and calibrate again"
    return "ok", text
