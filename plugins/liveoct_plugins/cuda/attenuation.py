"""`attenuation` and `posterior` on the GPU."""

from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from liveoct import Description, Header, read_only
from liveoct_plugins.attenuation import estimate, local_prior, posterior_stage, speckle, stage, tail
from liveoct_plugins.cuda.program import Program, on_card
from liveoct_plugins.cuda.structure import NoiseFloor


def _floats(*shape: int) -> Any:
    return cupy.empty(shape, np.float32)


class Attenuation:
    def __init__(self, host: stage.Attenuation, description: Description) -> None:
        model = {name.upper(): value for name, value in host.model._asdict().items()}
        self._inverse_rolloff = on_card(model.pop("INVERSE_ROLLOFF"))
        sizes = {"LINES": description.lines, "DEPTHS": description.depths, "USABLE": len(self._inverse_rolloff)}
        self._program = Program("attenuation.cu", estimate, tail, **model, **sizes)
        self._floor = NoiseFloor(host.floor, description)

    def __call__(self, intensity: Any, surface: Any) -> tuple[Any, Any]:
        inputs = (intensity, surface, *self._floor.of(intensity), self._inverse_rolloff)
        bins_shape = (surface.size, len(self._inverse_rolloff) // tail.BIN + 1)
        binned = (_floats(*bins_shape), _floats(*bins_shape), cupy.empty((surface.size, 3), np.int32))
        mu, noise = _floats(*intensity.shape), _floats(*intensity.shape)
        self._program("bin_lines", surface.size, 64, *inputs, *binned)
        self._program("estimate", surface.size, 64, *inputs, *binned, mu, noise)
        return mu, noise


class Posterior:
    def __init__(self, host: posterior_stage.Posterior, description: Description) -> None:
        self._host, self._repeats = host, posterior_stage.Repeats(self._correlation)
        lags = (local_prior.CELLS_ACROSS * max(host.cell)).bit_length()
        self._probes = on_card(np.concatenate([np.outer(2 ** np.arange(lags), axis) for axis in np.eye(2)]), np.int32)
        self._no_lag = on_card(np.zeros((1, 2)), np.int32)
        self._program = Program(
            "posterior.cu",
            speckle,
            local_prior,
            LINES=description.lines,
            DEPTHS=description.depths,
            CELL_LINES=host.cell[0],
            CELL_PX=host.cell[1],
            PITCH_MM=host.pitch_mm,
            LAGS=lags,
        )

    def __call__(self, attenuation: Any, headers: Sequence[Header], noise: Any = None) -> tuple[Any, Any]:
        noise = cupy.zeros_like(attenuation) if noise is None else noise
        if self._host.prior != "local":  # the paper's prior is for comparison, and stays on the CPU
            frames = zip(attenuation.get(), headers, noise.get(), strict=True)
            means, stds = zip(*(self._host(read_only(a), h, read_only(n)) for a, h, n in frames), strict=True)
            return on_card(np.array(means)), on_card(np.array(stds))
        mu, mean_noise, looks = self._over_repeats(attenuation, noise, headers)
        (frames_in_batch, lines, depths), (cell_lines, cell_px) = mu.shape, self._host.cell
        rows, columns = frames_in_batch * -(-lines // cell_lines), -(-depths // cell_px)
        cells, moments, prior = _floats(rows, 6, columns), _floats(rows, 3, columns), _floats(rows, columns, 2)
        sizes, mean, std = _floats(frames_in_batch, 4), _floats(*mu.shape), _floats(*mu.shape)
        found = self._correlations(attenuation, noise, attenuation, noise, self._probes)
        self._program("sample_sizes", frames_in_batch, 32, found, sizes)
        self._program("cell_sums", rows, 128, mu, mean_noise, cells)
        self._program("neighbourhoods", rows, 64, cells, sizes, looks, moments)
        self._program("priors", rows, 64, moments, prior)
        self._program("update", frames_in_batch * lines, 128, mu, mean_noise, prior, looks, mean, std)
        return mean, std

    def _over_repeats(self, mu: Any, noise: Any, headers: Sequence[Header]) -> tuple[Any, Any, Any]:
        if not any(header.place.repeat for header in headers):
            self._repeats.add(mu[-1], noise[-1], headers[-1].place)  # its repeats may be in the next batch
            return mu, noise, cupy.ones(len(headers), np.float32)
        means = (self._repeats.add(mu[index], noise[index], header.place) for index, header in enumerate(headers))
        mus, noises, looks = zip(*means, strict=True)
        return cupy.stack(mus), cupy.stack(noises), on_card(np.array(looks))

    def _correlation(self, mu: Any, noise: Any, other_mu: Any, other_noise: Any, *_: int) -> float:
        return float(self._correlations(mu[None], noise, other_mu, other_noise, self._no_lag).get()[0, 0])

    def _correlations(self, mu: Any, noise: Any, other_mu: Any, other_noise: Any, probes: Any) -> Any:
        found = _floats(len(mu), len(probes))
        self._program("correlations", found.size, 128, mu, noise, other_mu, other_noise, probes, len(probes), found)
        return found
