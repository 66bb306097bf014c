"""`attenuation` and `posterior` on the GPU."""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from liveoct import Description, Header, read_only
from liveoct_plugins.attenuation import (
    estimate,
    local_prior,
    multiple_scattering,
    posterior_stage,
    speckle,
    stage,
    tail,
)
from liveoct_plugins.attenuation.repeats import Repeats
from liveoct_plugins.cuda import judging
from liveoct_plugins.cuda.program import Program, blank_batch, on_card
from liveoct_plugins.cuda.structure import NoiseFloor, blank_inputs, by_frame
from liveoct_plugins.imaging.line_states import tissue_surface


def _floats(*shape: int) -> Any:
    return cupy.empty(shape, np.float32)


class Attenuation:
    def __init__(self, host: stage.Attenuation, description: Description) -> None:
        model = {name.upper(): value for name, value in host.model._asdict().items()}
        self._inverse_rolloff = on_card(model.pop("INVERSE_ROLLOFF"))
        sizes = {"LINES": description.lines, "DEPTHS": description.depths, "USABLE": len(self._inverse_rolloff)}
        self._program = Program("attenuation.cu", estimate, tail, multiple_scattering, **model, **sizes)
        self._floor = NoiseFloor(host.floor, description)
        self._tables = on_card(host.scattering_tables)
        self(*blank_inputs(description))

    def __call__(self, intensity: Any, surface: Any, line_state: Any = None) -> tuple[Any, Any]:
        surface = tissue_surface(surface, line_state)
        inputs = (intensity, surface, *self._floor.of(intensity), self._inverse_rolloff)
        bins_shape = (surface.size, len(self._inverse_rolloff) // tail.BIN + 1)
        binned = (_floats(*bins_shape), _floats(*bins_shape), cupy.empty((surface.size, 3), np.int32))
        mu, noise = _floats(*intensity.shape), _floats(*intensity.shape)
        self._program("bin_lines", surface.size, 64, *inputs, *binned)
        self._program("estimate", surface.size, 64, *inputs, *binned, mu, noise)
        if len(self._tables):
            self._program("undo_multiple_scattering", surface.size, 64, surface, self._tables, mu, noise)
        return mu, noise


class Posterior:
    def __init__(self, host: posterior_stage.Posterior, description: Description) -> None:
        self._host, self._repeats = host, Repeats(self._differences_of_two, self._shifted, self._blended)
        self._program = Program(
            "posterior.cu",
            speckle,
            local_prior,
            LINES=description.lines,
            DEPTHS=description.depths,
            CELL_LINES=host.cell[0],
            CELL_PX=host.cell[1],
            PITCH_MM=host.pitch_mm,
        )
        if host.prior == "local":
            self(blank_batch(description.arrays["attenuation"]), [Header()])
            self._repeats = Repeats(self._differences_of_two, self._shifted, self._blended)

    def __call__(
        self, attenuation: Any, headers: Sequence[Header], noise: Any = None, repeat_shift: Any = None
    ) -> tuple[Any, Any]:
        noise = cupy.zeros_like(attenuation) if noise is None else noise
        shifts = by_frame(repeat_shift, len(headers))
        if self._host.prior != "local":  # the paper's prior is for comparison, and stays on the CPU
            frames = zip(attenuation.get(), headers, noise.get(), shifts, strict=True)
            means, stds = zip(*(self._host(read_only(a), h, read_only(n), s) for a, h, n, s in frames), strict=True)
            return on_card(np.array(means)), on_card(np.array(stds))
        mu, mean_noise, repeats = self._over_repeats(attenuation, noise, shifts, headers)
        (frames_in_batch, lines, depths), (cell_lines, cell_px) = mu.shape, self._host.cell
        tables = self._differences(attenuation, noise, attenuation, noise)
        sizes = judging.speckle_sizes(tables, np.array(repeats), lines, cell_lines, cell_px)
        on_sizes, mean, std = on_card(sizes), _floats(*mu.shape), _floats(*mu.shape)
        rows, columns = frames_in_batch * -(-lines // cell_lines), -(-depths // cell_px)
        cells, moments, prior = _floats(rows, 6, columns), _floats(rows, 4, columns), _floats(rows, columns, 2)
        self._program("cell_sums", rows, 128, mu, mean_noise, cells)
        self._program("neighbourhoods", rows, 64, cells, on_sizes, moments)
        self._program("priors", rows, 64, moments, on_sizes, prior)
        self._program("update", frames_in_batch * lines, 128, mu, mean_noise, prior, on_sizes, mean, std)
        return mean, std

    def _over_repeats(
        self, mu: Any, noise: Any, shifts: Sequence[Any], headers: Sequence[Header]
    ) -> tuple[Any, Any, Sequence[float]]:
        if not any(header.place.repeat for header in headers):
            self._repeats.add(mu[-1], noise[-1], None, headers[-1].place)  # its repeats may be in the next batch
            return mu, noise, [1.0] * len(headers)
        means = (self._repeats.add(mu[n], noise[n], shifts[n], header.place) for n, header in enumerate(headers))
        mus, noises, repeats = zip(*means, strict=True)
        return cupy.stack(mus), cupy.stack(noises), repeats

    def _differences(self, mu: Any, noise: Any, other_mu: Any, other_noise: Any) -> np.ndarray:
        """Each frame's table, on the host."""
        tables = _floats(len(mu), 3, speckle.LAGS + 2)
        self._program("differences", tables.size, 128, mu, noise, other_mu, other_noise, tables)
        return np.asarray(tables.get())

    def _differences_of_two(self, mu: Any, noise: Any, other_mu: Any, other_noise: Any) -> np.ndarray:
        return np.asarray(self._differences(mu[None], noise, other_mu, other_noise)[0])

    def _shifted(self, values: Any, moves: np.ndarray) -> Any:
        self._program("shift", len(values), 128, values, on_card(moves, np.int32), result := _floats(*values.shape))
        return result

    def _blended(self, mean: Any, new: Any, share: float) -> Any:
        self._program("blend", len(mean), 128, mean, new, share, result := _floats(*mean.shape))
        return result
