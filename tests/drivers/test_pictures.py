"""PNG, JPEG, BMP and DICOM, and what the tags of a TIFF say."""

import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from matplotlib import colormaps
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from pydicom import Dataset
from pydicom.uid import DeflatedExplicitVRLittleEndian, RLELossless
from scipy import ndimage

import liveoct
from lab_files import IN_DB, counts_in, description_of, dicom, fringes, tissue
from liveoct import InputError

IMAGE = tissue()
STACK = np.array([tissue(20 + number, seed=number) for number in range(6)])
RGB = np.dstack([IMAGE] * 3)
SHUFFLED = np.random.default_rng(0).permutation(256).astype(np.uint8)
INDICES = np.argsort(SHUFFLED).astype(np.uint8)[IMAGE]
"""Into the palette `SHUFFLED`."""


def pitches_um(path, system=IN_DB):
    own = description_of(path, system).system
    return [own.depth_pitch_um, own.line_pitch_um, own.frame_pitch_um]


@pytest.mark.parametrize("name", ["a.PNG", "a.bmp"])
@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
def test_a_grey_picture_reads_the_same_however_it_is_stored(name, mode):
    picture = Image.fromarray(INDICES if mode == "P" else IMAGE).convert(mode)
    if mode == "P":
        picture.putpalette(np.repeat(SHUFFLED, 3).tobytes())
    picture.save(name)
    assert_array_equal(counts_in(name), [IMAGE])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_png_keeps_all_of_its_16_bits(channels):
    deep = IMAGE.astype(np.uint16) * 200 + 77
    planes = [deep] * (3 if channels > 2 else 1) + [np.full_like(deep, 65_535)] * (1 - channels % 2)
    Path("a.png").write_bytes(imagecodecs.png_encode(np.dstack(planes).squeeze()))
    assert_allclose(counts_in("a.png", IN_DB | {"db_per_count": 0.00125}), [deep], atol=0.1)


def test_what_is_drawn_on_a_picture_or_is_transparent_has_no_data(caplog):
    pixels, expected = np.dstack([RGB, np.full_like(IMAGE, 255)]), IMAGE.astype(float)
    pixels[5, 4:20, :3], pixels[-3:, :, 3] = (255, 255, 0), 0
    expected[5, 4:20] = expected[-3:] = np.nan
    Image.fromarray(pixels).save("a.png")
    assert_allclose(counts_in("a.png"), [expected], atol=0.02)
    assert "drawn on it" in caplog.text


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_white_border_has_no_data_and_white_tissue_that_touches_it_stays(name, turns, caplog):
    pixels, (row, column) = tissue(40, lines=160), np.indices((96, 160))
    pixels[50:60, :30] = 255
    is_border = (row < 12 - column / 10) | (column < 2)
    Image.fromarray(np.rot90(np.where(is_border, np.uint8(255), pixels), turns)).save(name, quality=90)
    is_unknown = np.rot90(np.isnan(counts_in(name)[0]), -turns)
    assert is_unknown[is_border].all() and not is_unknown[~ndimage.binary_dilation(is_border)].any()
    assert "white border" in caplog.text


def test_white_tissue_and_glints_that_touch_an_edge_are_no_border():
    pixels = tissue(40, lines=160)
    pixels[:24, :50] = np.minimum(330 - 8 * np.arange(24), 255)[:, None]  # it fades from a corner
    pixels[:24, 50:60] = np.linspace(240, 140, 10)
    pixels[:, 80:90] = pixels[:30, -4:-1] = pixels[60:70, -40:] = 255
    Image.fromarray(pixels).save("a.png")
    assert_array_equal(counts_in("a.png"), [pixels])


def test_real_borders_get_no_surface_and_no_value_and_real_glare_stays(data):
    paths = sorted(data.glob("retina/*/*.jpeg"))
    for path in paths:
        with Image.open(path) as image:
            pixels = np.asarray(image)
        is_unknown = np.isnan(counts_in(path)[0])
        assert is_unknown[:30][pixels[:30] > 240].all() and is_unknown[-100:][pixels[-100:] > 240].all(), path
        assert not is_unknown[80:-50, 8:-8].any(), path
    assert len(paths) == 31
    results = liveoct.process(paths[0], "attenuation", system=data / "retina/system.toml")
    assert np.nanmin(results["surface"]) > 100 and np.isnan(results["attenuation"][0, :, :100]).all()
    assert np.isfinite(results["surface"]).mean() > 0.95
    assert np.isfinite(counts_in(data / "kidney/114.jpg")).all()


def test_a_jpeg_may_have_noise_in_its_colours_and_is_turned_as_it_says():
    noisy = np.clip(RGB + np.random.default_rng(0).integers(-4, 5, RGB.shape), 0, 255).astype(np.uint8)
    exif = Image.Exif()
    exif[274] = 6  # to be turned clockwise
    Image.fromarray(np.rot90(noisy)).save("a.jpg", quality=98, subsampling=0, exif=exif)
    assert np.abs(counts_in("a.jpg") - IMAGE).mean() < 3


@pytest.mark.parametrize("colours", ["jet", "hot", "viridis", "bone"])
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_false_colour_is_refused(colours, name):
    Image.fromarray(colormaps[colours](IMAGE, bytes=True)[..., :3]).save(name)
    with pytest.raises(InputError, match=r"false colour.*source\.channel"):
        counts_in(name)


def test_one_colour_can_be_chosen():
    Image.fromarray(RGB * np.array([0, 1, 0], np.uint8)).save("green.png")
    assert_array_equal(counts_in("green.png", channel=1), [IMAGE])


@pytest.mark.parametrize("pixels", [IMAGE, IMAGE.astype(np.uint16) * 16])
def test_a_picture_of_no_stated_scale_is_shown_but_not_measured(pixels):
    Image.fromarray(pixels).save("a.png")
    assert np.nanmedian(liveoct.process("a.png")["surface"]) == pytest.approx(20, abs=1)
    with pytest.raises(InputError, match="db_per_count"):
        liveoct.process("a.png", "attenuation", system={"depth_pitch_um": 8})


def test_a_picture_holds_spectra_only_if_the_system_says_so():
    counts = fringes(40)[0][0].astype(np.uint16)
    Image.fromarray(counts).save("a.png")
    assert description_of("a.png", {"check_plausibility": False}).raw_name == "intensity"
    assert_array_equal(liveoct.open("a.png", {"content": "spectra"})[0], counts)


def test_a_png_whose_pixels_are_damaged_is_refused():
    Image.fromarray(IMAGE).save("a.png", compress_level=0)
    content = bytearray(Path("a.png").read_bytes())
    content[500] ^= 0x40
    Path("a.png").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.png is cut or damaged"):
        counts_in("a.png")


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (255 - IMAGE, {"photometric": "miniswhite"}),
        (INDICES, {"colormap": np.tile(SHUFFLED.astype(np.uint16) * 257, (3, 1))}),
        (RGB, {"photometric": "rgb"}),
        (np.moveaxis(RGB, 2, 0), {"photometric": "rgb", "planarconfig": "separate"}),
        (np.dstack([RGB, IMAGE * 0 + 255]), {"photometric": "rgb", "extrasamples": ["unassalpha"]}),
        (np.dstack([IMAGE, IMAGE * 0 + 255]), {"photometric": "minisblack", "extrasamples": ["unassalpha"]}),
        (IMAGE[::-1], {"extratags": [(274, "H", 1, 4)]}),
        (IMAGE, {"imagej": True, "colormap": colormaps["hot"](np.arange(256), bytes=True).T[:3].astype("u2") * 256}),
    ],
)
def test_a_tiff_is_read_as_its_tags_say(pixels, options):
    tifffile.imwrite("a.tif", pixels, **options)
    assert_array_equal(counts_in("a.tif"), [IMAGE])


@pytest.mark.parametrize("marked", [0, 1])
@pytest.mark.parametrize("place", [0, 2])
def test_a_thumbnail_is_no_frame(marked, place):
    pages = [(STACK[0], 0), (STACK[1], 0)]
    pages.insert(place, (RGB[::8, ::8], marked))
    with tifffile.TiffWriter("a.tif") as file:
        for page, subfiletype in pages:
            file.write(page, subfiletype=subfiletype)
    assert_array_equal(counts_in("a.tif"), STACK[:2])


def imagej(per_unit, **metadata):
    return {"imagej": True, "resolution": per_unit, "metadata": {"axes": "ZYX", **metadata}}


def ome(**metadata):
    return {"ome": True, "metadata": {"axes": "ZYX", **metadata}}


@pytest.mark.parametrize(
    ("options", "expected_um"),
    [
        (imagej((0.1, 0.25), unit="micron", spacing=20), [4, 10, 20]),
        (imagej((0.1, 0.25), unit="\\u00B5m"), [4, 10, None]),
        (imagej((100, 0.25), unit="mm", yunit="um", spacing=0.02), [4, 10, 20]),
        (imagej((1, 1), unit="pixel", spacing=1), [None] * 3),
        (imagej((72, 72), unit="inch", spacing=1), [None] * 3),
        (ome(PhysicalSizeX=10, PhysicalSizeY=4000, PhysicalSizeYUnit="nm", PhysicalSizeZ=20), [4, 10, 20]),
        ({"resolution": (1000, 2500), "resolutionunit": "centimeter"}, [4, 10, None]),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, [None] * 3),
        ({"resolution": (600, 600), "resolutionunit": "inch"}, [None] * 3),
        ({"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, [None] * 3),
    ],
)
def test_a_tiffs_own_pixel_size_counts_unless_it_is_for_printing(options, expected_um):
    tifffile.imwrite("a.tif", STACK, **options)
    assert pitches_um("a.tif") == pytest.approx(expected_um)
    assert pitches_um("a.tif", IN_DB | {"depth_pitch_um": 7})[0] == 7


@pytest.mark.parametrize(
    ("axes", "options"), [("TZCYX", {"imagej": True}), ("CZTYX", {"ome": True}), ("TCZYX", {"ome": False})]
)
def test_a_hyperstack_is_volumes_in_whatever_order_it_is_stored(axes, options):
    volumes = np.stack([STACK * 0, STACK], axis=1).reshape(2, 3, 2, *IMAGE.shape)
    stored = volumes.transpose(["TZCYX".index(axis) for axis in axes])
    tifffile.imwrite("a.tif", stored, photometric="minisblack", metadata={"axes": axes}, **options)
    assert_array_equal(counts_in("a.tif", channel=1), STACK)
    assert description_of("a.tif", channel=1).system.scan.frames_per_volume == 3


@pytest.mark.parametrize("options", [{}, {"syntax": RLELossless}])
def test_dicom_of_many_frames_with_its_pixel_size_and_rescale(options):
    elements = {"RescaleSlope": 0.125, "RescaleIntercept": -10, "PixelSpacing": [0.004, 0.01]}
    dicom("a", STACK.astype(np.uint16) * 2 + 80, SpacingBetweenSlices=0.02, **elements, **options)
    assert_allclose(counts_in("a", {"content": "db"}), STACK / 4, atol=0.01)
    assert pitches_um("a", None) == [4, 10, 20] and not description_of("a", None).has_scale
    with liveoct.open("a", {"content": "db"}) as feed:
        assert feed.description.has_scale
        assert_allclose(10 * np.log10(feed[4]), STACK[4].T / 4, atol=0.01)


def test_dicom_that_is_white_on_black_or_rgb_or_deflated():
    assert_array_equal(counts_in(dicom("a", 255 - IMAGE, "MONOCHROME1")), [IMAGE])
    assert_array_equal(counts_in(dicom("b", RGB, "RGB")), [IMAGE])
    with pytest.raises(InputError, match="deflated"):
        liveoct.open(dicom("c", IMAGE, syntax=DeflatedExplicitVRLittleEndian))


def test_dicom_frames_take_their_order_and_distance_from_their_places():
    def group(**elements):
        outer = Dataset()
        for sequence, (keyword, value) in elements.items():
            setattr(outer, sequence, [Dataset()])
            setattr(outer[sequence][0], keyword, value)
        return outer

    order = [2, 0, 1, 5, 3, 4]
    shared = group(
        PlaneOrientationSequence=("ImageOrientationPatient", [1, 0, 0, 0, 1, 0]),
        PixelMeasuresSequence=("PixelSpacing", [0.004, 0.01]),
    )
    own = [group(PlanePositionSequence=("ImagePositionPatient", [0, 0, number / 50])) for number in order]
    dicom("a", STACK[order], SharedFunctionalGroupsSequence=[shared], PerFrameFunctionalGroupsSequence=own)
    assert_array_equal(counts_in("a"), STACK)
    assert pitches_um("a") == pytest.approx([4, 10, 20])


@pytest.mark.parametrize("is_placed", [True, False])
def test_a_folder_of_dicom_slices_goes_by_their_places_or_numbers_and_not_their_names(is_placed):
    Path("d").mkdir()
    for name, number, image in zip("fbdace", (1, 2, 3, 5, 6, 7), STACK, strict=True):
        place = {"ImageOrientationPatient": [1, 0, 0, 0, 0, 1], "ImagePositionPatient": [0, number / 50, 0]}
        dicom(f"d/{name}", image, InstanceNumber=number, **(place if is_placed else {}))
    assert_array_equal(counts_in("d"), STACK)
    assert [frame.header.place.bscan for frame in liveoct.open("d", IN_DB)] == [0, 1, 2, 4, 5, 6]
    assert pitches_um("d")[2] == (pytest.approx(20) if is_placed else None)
    dicom("d/g", IMAGE, SeriesInstanceUID="1.4")
    with pytest.raises(InputError, match="different series"):
        liveoct.open("d")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A simulated volume of three B-scans, less its first, and the power that it was made from."""
    power = 10 ** (STACK.swapaxes(1, 2) / np.float32(40))
    keys = {"content": "intensity", "depth_pitch_um": 6, "line_pitch_um": 10, "frame_pitch_um": 20, "simulated": True}
    keys["scan"] = {"frames_per_volume": 3}
    folder = tmp_path_factory.mktemp("exports")
    for suffix in ("npz", "h5", "dcm", "tif"):
        settings = {"output.depths_in": "tissue"} if suffix in ("dcm", "tif") else {}
        liveoct.process(power, out=folder / f"a.{suffix}", system=keys, settings=settings, ranges=[(1, 5)])
    return folder, power


@pytest.mark.parametrize("suffix", ["npz", "h5", "dcm", "tif"])
def test_our_own_exports_read_back_with_their_scale_places_and_mark(exported, suffix):
    folder, power = exported
    path = shutil.copy(folder / f"a.{suffix}", "export")
    with liveoct.open(path) as feed:
        frames = [frame for frame in feed if np.isfinite(frame["intensity"]).any()]
        assert feed.description.simulated and feed.description.has_scale
    assert_allclose([frame["intensity"] for frame in frames], power[1:], rtol=1e-3)
    assert [frame.header.place[:2] for frame in frames] == [(0, 1), (0, 2), (1, 0), (1, 1), (1, 2)]
    assert pitches_um(path, None) == pytest.approx([6, 10, 20])
    with pytest.raises(InputError, match="has its own scale"):
        liveoct.open(path, IN_DB)


@pytest.mark.parametrize("frames", [3, 4])
def test_frames_that_tifffile_stored_as_colours_get_advice_that_works(frames):
    tifffile.imwrite("a.tif", STACK[:frames], photometric="rgb", planarconfig="separate")  # as it does by default
    with pytest.raises(InputError, match="photometric='minisblack'"):
        liveoct.open("a.tif", IN_DB)
    tifffile.imwrite("a.tif", STACK[:frames], photometric="minisblack")
    assert_array_equal(counts_in("a.tif"), STACK[:frames])


@pytest.mark.parametrize("name", ["a.npz", "a.ome.tif", "a.dcm"])
def test_an_export_at_a_guessed_scale_must_be_made_again(name):
    Image.fromarray(IMAGE).save("a.png")
    liveoct.process("a.png", out=name, system={"depth_pitch_um": 5, "line_pitch_um": 5})
    with pytest.raises(InputError, match="export it again from the pictures, with content and db_per_count"):
        liveoct.open(name, IN_DB)
