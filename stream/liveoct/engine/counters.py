"""What became of each frame at each step."""

import math
from collections import Counter
from dataclasses import dataclass, field

from liveoct.engine.status import StepReport

_BINS_PER_E = 100  # bins 1% wide, so that memory stays flat however long the run is


@dataclass
class Counters:
    offered: int = 0
    """Frames that were acquired while the step was in the pipeline."""
    processed: int = 0
    skipped: int = 0
    failed: int = 0
    restarts: int = 0
    _cost_ms: float = 0.0
    _latency_bins: Counter[int] = field(default_factory=Counter)
    _max_latency_ms: float = 0.0

    def count(self, outcome: str, latency_ms: float = 0.0, cost_ms: float = 0.0) -> None:
        if outcome == "skipped":
            self.skipped += 1
        elif outcome == "failed":
            self.failed += 1
        else:
            self.processed += 1
            if self.processed == 2:  # the first frame may have compiled
                self._cost_ms = 0.0
            self._cost_ms += cost_ms
            self._latency_bins[round(_BINS_PER_E * math.log(max(latency_ms, 1e-3)))] += 1
            self._max_latency_ms = max(self._max_latency_ms, latency_ms)

    def report(self, acquired: int = 0) -> StepReport:
        return {
            "processed": self.processed,
            "skipped": self.skipped,
            "failed": self.failed,
            "absent": max(acquired - self.offered, 0),
            "restarts": self.restarts,
            "cost_ms": round(self._cost_ms / max(self.processed - 1, 1), 4) if self.processed else None,
            "latency_ms": {
                "p50": self._percentile_ms(0.5),
                "p99": self._percentile_ms(0.99),
                "max": round(self._max_latency_ms, 3) if self.processed else None,
            },
        }

    def _percentile_ms(self, share: float) -> float | None:
        bins = dict(self._latency_bins)
        remaining = share * sum(bins.values())
        for index in sorted(bins):
            remaining -= bins[index]
            if remaining <= 0:
                return round(min(math.exp(index / _BINS_PER_E), self._max_latency_ms), 3)
        return None
