"""Right or blank: the surface and `line_state`, on independent scenes, on random ones and on real scans."""

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import liveoct
import scenes
from liveoct import Gap, Pipeline, stage
from support import in_threads, phantom, scripted, source_settings, system

THEATRE = {
    **dict.fromkeys(("dry", "dim", "clear-saline", "bloody-saline", "slope", "autocorrelation"), "tissue"),
    **dict.fromkeys(("pulsing", "grey-over-white", "probe-window"), "tissue"),
    "blood-over-tumour": "flowing",
    "vessel-in-tumour": "flowing",
    "instrument": "obstructed",
    "half-folded": "folded",
    "upside-down": "folded",
}
SURGERY = source_settings(scene="surgery", repeats=2, bscans=3, truth=True)


def states_of(results):
    return results["line_state_names"][results["line_state"]]


def images(folder, arrays, pipeline="attenuation"):
    return liveoct.process(np.ascontiguousarray(arrays), pipeline, system=folder / "system.toml")


@pytest.mark.parametrize(("name", "middle_state"), THEATRE.items())
def test_each_independent_scene_is_right_or_blank(data, name, middle_state):
    spectra, truth = np.load(data / f"theatre/{name}.npy"), np.load(data / "theatre/truth.npz")
    settings = {"system.scan.repeats": len(spectra)}
    results = liveoct.process(spectra, "attenuation", system=data / "theatre/system.toml", settings=settings)
    with truth:
        found, owed = results["en_face"][0, 0], truth[f"{name}/owed"]
        is_right = np.abs(found / truth[f"{name}/attenuation"] - 1) <= 0.25
        error_px = results["surface"][0] - truth[f"{name}/surface_mm"] / results.description.depth_pitch_mm
    assert np.mean(np.isfinite(found) & ~is_right) <= 0.03
    assert is_right[owed].sum() >= 0.9 * owed.sum() and (np.abs(error_px[owed]) < 5).all()
    assert states_of(results)[-1, 128] == middle_state


@pytest.mark.parametrize("instrument", scenes.INSTRUMENTS)
@pytest.mark.parametrize("kind", scenes.KINDS)
def test_random_scenes_are_right_or_blank(kind, instrument):
    for seed in (100, 101):
        wrong, right = scenes.score(scenes.draw(kind, instrument, seed), own_floor=seed % 2)
        assert wrong <= 0.03 and not right < 0.9


def drawn(top_px, per_mm, brightness, fluid_per_mm=0.0):
    """Speckled layers by Beer and Lambert, a value for each line, under fluid with a level top. Pixels are 6 µm."""
    depth, random = np.arange(400), np.random.default_rng(0)
    is_inside, in_fluid = depth >= top_px[:, None], np.where(depth >= 20, fluid_per_mm, 0)
    taken = np.where(is_inside, per_mm[:, None], in_fluid)
    power = 400 * np.where(is_inside, brightness[:, None], in_fluid) * np.exp(-2 * 0.006 * taken.cumsum(axis=1))
    power[:, 19] = 20_000 * fluid_per_mm
    keys = {"content": "intensity", "depth_pitch_um": 6 * 1.36, "line_pitch_um": 8, "noise_db": [0]}
    speckled = np.float32((1 + power) * random.exponential(size=power.shape))
    return liveoct.process(speckled, "attenuation", system=system(**keys))


def test_tissue_that_slopes_is_found_under_fluid_whose_top_is_level():
    top_px = 50 + np.arange(192) * 0.7
    results = drawn(top_px, np.full(192, 5.0), np.full(192, 5.0), fluid_per_mm=0.8)
    assert (np.abs(results["surface"][0] - top_px) < 10).all()
    assert np.mean(np.abs(results["en_face"] / 5 - 1) <= 0.25) >= 0.97


@pytest.mark.parametrize(("lines", "height_px"), [(8, 6), (30, 30), (96, 30)])
def test_an_instrument_is_told_from_the_tissue_right_beside_it(lines, height_px):
    is_steel = np.abs(np.arange(192) - 94.5) < lines / 2
    results = drawn(100 - height_px * is_steel, np.where(is_steel, 35, 5.0), np.where(is_steel, 60, 5.0))
    states = states_of(results)[0]
    assert (states[is_steel] != "tissue").all() and np.count_nonzero(states[~is_steel] != "tissue") <= 4


def test_the_surface_is_the_lumen_and_not_the_catheter_and_the_guide_wire_is_an_obstruction(data):
    for path in sorted(data.glob("coronary/*.tif")):
        results = liveoct.process(path, "attenuation", system=data / "coronary/system.toml")
        with np.load(path.with_name(f"{path.stem}_mask.npz")) as masks:
            lumen = masks["mask"][0].shape[1] - 1 - masks["mask"][0][:, ::-1].argmax(axis=1)
        wall_db = 10 * np.log10(
            [line[px + 2 : px + 25].mean() for line, px in zip(results["intensity"][0], lumen, strict=True)]
        )
        is_lit, error_px = wall_db > np.median(wall_db) - 10, np.abs(results["surface"][0] - lumen)
        assert np.mean(~(error_px[is_lit] <= 20)) <= 0.02 and np.mean(error_px[is_lit] <= 5) >= 0.89
        in_shadow = wall_db < np.median(wall_db) - 15
        assert in_shadow.sum() > 20 and np.mean(states_of(results)[0, in_shadow] == "obstructed") > 0.7


def test_a_needle_in_air_gets_no_map(data):
    for path in sorted(data.glob("needle/*.npz")):
        with np.load(path) as volume:
            results = images(data / "needle", volume["data"].transpose(1, 2, 0))
        assert np.isfinite(results["en_face"]).mean() <= 0.02 and np.mean(states_of(results) == "obstructed") > 0.04


def test_the_surface_lies_under_a_kidneys_film_and_at_the_cells_in_a_drop(data):
    with Image.open(data / "kidney/114.jpg") as image:
        counts = np.asarray(image.convert("L")).T
    surface, film_px = (
        images(data / "kidney", counts, "structure")["surface"][0],
        5 + (counts[:, 5:] > 200).argmax(axis=1),
    )
    assert np.mean(surface[:1200] > ndimage.minimum_filter1d(film_px, 61)[:1200] + 12) > 0.95
    drop = images(data / "hanging-drop", np.genfromtxt(data / "hanging-drop/day1_100.dat", delimiter=",").T)
    assert np.mean(np.abs(drop["surface"][0, 150:370] - 600) < 45) > 0.9


def test_wood_and_skin_keep_their_values_and_cancer_keeps_as_many_as_healthy_brain(data):
    wood = liveoct.process(data / "callisto/bois.raw", "attenuation")["en_face"][0, 0]
    assert np.isfinite(np.r_[wood[:400], wood[640:]]).mean() > 0.95
    axsun = system(dtype="uint8", samples=1024, content="db", db_per_count=0.215, depth_pitch_um=5.75)
    skin = liveoct.process(data / "axsun/Inner Forearm_relaxed", "attenuation", system=axsun)["en_face"]
    assert np.isfinite(skin).mean() > 0.95
    folder = data / "brain-patches"
    maps = liveoct.process(folder / "patches.tif", "attenuation", system=folder / "system.toml")["en_face"][:, 0]
    is_cancer = np.array([",cancer," in row for row in (folder / "labels.csv").read_text().splitlines()[1:]])
    assert np.isfinite(maps[is_cancer]).mean() > 0.95 and np.isfinite(maps[~is_cancer]).mean() > 0.95
    assert np.nanmean(maps[is_cancer], axis=1).max() < np.nanmean(maps[~is_cancer], axis=1).min()


@pytest.mark.parametrize("tissues", [["adipose"], ["stroma"], ["adipose/carcinoma"], ["grey-matter/white-matter"]])
@pytest.mark.parametrize("instrument", scenes.INSTRUMENTS)
def test_fat_and_layers_are_no_fluid(instrument, tissues):
    settings = source_settings(tissues=tissues, instrument=instrument, bscans=2, truth=True)
    results = liveoct.process("simulator", Pipeline.load("breast").pruned_to(["line_state"]), settings=settings)
    assert np.mean((states_of(results) == "tissue") & (np.abs(results["surface"] - results["true_surface"]) < 8)) > 0.95


def test_the_breast_presets_surface_is_under_turbid_fluid_too():
    settings = source_settings(tissues=["carcinoma"], fluid_um=220, fluid_per_mm=0.4, bscans=1, truth=True)
    results = liveoct.process("simulator", Pipeline.load("breast").pruned_to(["surface"]), settings=settings)
    assert np.mean(np.abs(results["surface"] - results["true_surface"]) < 5) > 0.95


@pytest.mark.parametrize("preset", ["structure", "attenuation", "brain", "breast", "spectroscopy"])
def test_in_every_preset_only_tissue_has_values(preset):
    settings = SURGERY | {"source.instrument": "spectral-930", "source.blood_width_um": 400, "source.steel_um": 300}
    results = liveoct.process("simulator", in_threads(preset), settings=settings)
    is_tissue, valued = states_of(results)[1::2] == "tissue", 0
    assert not is_tissue[results["true_state"][1::2] == 2].any() and 0.3 < is_tissue.mean() < 0.8
    for name in ("attenuation_mean", "tissue_class", "tissue_layers", "spectral_cluster", "en_face", "en_face_class"):
        if name in results:
            values = results[name][0] if name.startswith("en_face") else results[name][1::2]
            known = np.isfinite(values) if values.dtype.kind == "f" else values >= 0
            assert not known[~is_tissue].any(), name
            valued += known[is_tissue].sum()
    assert valued > 100


def test_the_classes_names_are_still_the_tissues():
    results = liveoct.process("simulator", in_threads("brain"), settings=source_settings(bscans=1))
    assert results["class_names"].tolist() == ["healthy", "tumour"]


def test_repeats_are_registered_to_a_fraction_of_a_pixel_and_an_inclusion_stays_sharp():
    values = {"repeats": 4, "bscans": 1, "inclusion_um": 800, "layers_per_mm": [8.5, 2.5], "layer_um": 200}
    moved, still = phantom(pulsation_um=70, drift_lines=3, **values), phantom(closer_um=1, **values)
    moves_px = (
        np.diff(moved["true_surface"][:, 100:400], axis=0)[:, :-3]
        + np.diff(moved["true_surface"][:3, 100:400])[:, :-2] * -3
    )
    assert (moved["repeat_shift"][1:, :, 0] == -3).all()
    np.testing.assert_allclose(moved["repeat_shift"][1:, 100:397, 1], moves_px, atol=0.25)
    errors = [np.nanmean(np.abs(r["attenuation_mean"][3] - r["true_attenuation"][3])) for r in (moved, still)]
    assert errors[0] < 1.15 * errors[1]


def test_motion_that_cannot_be_undone_is_moved_and_compounded_repeats_are_not_checked():
    results = phantom({"system.scan.compounded": False}, repeats=2, bscans=2, moving=True, layers_per_mm=[4])
    assert (states_of(results)[1::2] == "moved").all() and np.isnan(results["en_face"]).all()
    compounded = phantom(repeats=2, bscans=2, moving=True)
    assert (states_of(compounded) == "tissue").all()
    assert "blood is not looked for" in compounded.description.arrays["line_state"].notes[0]


def test_blood_shows_through_a_filter_that_calms_speckle():
    @stage(gives="intensity")
    def calm(intensity):
        return sum(np.roll(intensity, lines, axis=0) for lines in range(-2, 3)) / 5

    results = liveoct.process("simulator", Pipeline.load("attenuation").with_stage(calm), settings=SURGERY)
    truth, states = results["true_state"][1::2], states_of(results)[1::2]
    assert np.mean(states[truth == 1] == "flowing") > 0.95 and np.mean(states[truth == 0] == "tissue") > 0.75


def test_a_repeat_that_has_none_to_be_compared_with_gives_the_map_nothing():
    feed = liveoct.open("simulator", settings=source_settings(blood_um=150, repeats=2, bscans=2, lines=128))
    frames, known = [frame["spectra"] for frame in feed], feed.description
    source = scripted(lambda: iter([frames[0], Gap(2, "lost"), frames[3]]), 128, 1024)
    given = known.system.overridden_by(system(background=known.reference_lines))
    results = liveoct.process(source, "attenuation", system=given)
    assert np.isnan(results["en_face"]).all() and (results["line_state"][1] == -1).all()


def test_a_surface_of_ones_own_is_judged_too_and_no_surface_is_no_fault():
    @stage(gives="surface")
    def own(true_surface):
        return np.where(np.arange(len(true_surface)) < 4, [[-5, 1e9, np.inf, 511] * 128][0], true_surface)

    pipeline = Pipeline.load("attenuation").with_stage(own, "surface")
    states = states_of(liveoct.process("simulator", pipeline, settings=SURGERY))[3]
    assert states[:4].tolist() == ["air", "air", "air", "faint"] and "flowing" in states
    bare = Pipeline.load("structure").without("en_face").without("surface")
    assert (liveoct.process("simulator", bare, frames=1)["line_state"] == -1).all()


def test_flagged_lines_say_why():
    feed = liveoct.open("simulator", settings=source_settings(bscans=1, lines=64))
    spectra = next(iter(feed))["spectra"].astype("f4")
    spectra[3, 5], spectra[9, 5], spectra[20] = np.nan, 4095, 7
    given = feed.description.system.overridden_by(system(background=feed.description.reference_lines))
    states = states_of(liveoct.process(spectra, system=given))[0]
    assert states[[2, 3, 9, 20]].tolist() == ["tissue", "no_signal", "saturated", "no_signal"]
