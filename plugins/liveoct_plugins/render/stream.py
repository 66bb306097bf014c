"""What a display knows of a stream: its planes, their scales, and which of them a view means."""

from liveoct import ArraySpec, Description, Frame
from liveoct_plugins.imaging.line_states import NAMES, is_unchecked
from liveoct_plugins.render import picture
from liveoct_plugins.render.planes import OF_THE_IMAGE, Grid, Plane, grid_of, is_spectra, planes_of
from liveoct_plugins.render.scales import Scale, Scales
from liveoct_plugins.render.view import View

_FIRST_OVERLAYS = ("tissue_class", "spectral_cluster", "spectral_rgb", *picture.OVERLAYS)


class Stream:
    def __init__(self, description: Description, earlier: "Stream | None" = None) -> None:
        self.description, self.planes = description, planes_of(description)
        self.image: ArraySpec | None = description.arrays.get("intensity")
        old = earlier and earlier.description
        # A recording that starts or stops changes nothing that is drawn.
        self.goes_on = bool(old and old.pipeline == description.pipeline and old.same_stream_as(description))
        same_source = earlier and earlier.description.version == description.version
        # The grey scale outlasts a change, so that its effect on brightness can be seen.
        grey_db = earlier.scales.grey_db if earlier and same_source else None
        self.scales: Scales = earlier.scales if earlier and self.goes_on else Scales(grey_db)
        self.overlays = {key: plane for key, plane in self.planes.items() if not plane.is_map}
        self.maps = {key: plane for key, plane in self.planes.items() if plane.is_map and plane.spec.shape[0] > 1}
        self.spectra = next((name for name, spec in description.arrays.items() if is_spectra(spec)), None)
        self._grids: dict[str, tuple[tuple[int, ...], Grid | None]] = {}

    def overlay(self, view: View) -> Plane | None:
        """A plugin's own array covers the picture only if it is chosen. A replay of pictures has just the one."""
        if view.overlay is not None and (not view.overlay or view.overlay in self.overlays):
            return self.overlays.get(view.overlay)
        keys = _FIRST_OVERLAYS if self.description.shown_alarms is None else self.overlays
        return next((self.overlays[key] for key in keys if key in self.overlays), None)

    def map(self, view: View) -> Plane | None:
        """By default one of tissue classes, else `en_face`."""
        if view.map in self.maps:
            return self.maps[view.map]
        of_tissue_classes = [plane for plane in self.maps.values() if plane.spec.class_names not in ((), NAMES)]
        candidates = of_tissue_classes or list(self.maps.values())
        return min(candidates, key=lambda plane: plane.key != "en_face", default=None)

    def is_premature(self, frame: Frame, view: View) -> bool:
        """Whether a later repeat of its B-scan brings what the view shows. Drawn now, that would flicker."""
        description, place = self.description, frame.header.place
        if is_unchecked(description, place):
            return True
        occasional = [plane for plane in (self.overlay(view), self.map(view)) if plane and plane.spec.per != "frame"]
        return any(plane.array not in frame for plane in occasional) and not description.system.scan.ends_group(place)

    def arrays_for(self, view: View) -> set[str]:
        overlay = self.overlay(view)
        planes = (overlay, overlay and overlay.uncertainty, self.map(view))
        return {*OF_THE_IMAGE, *(plane.array for plane in planes if plane)}

    def grid(self, plane: Plane, frame: Frame) -> Grid | None:
        shape = plane.shape_in(frame)
        if plane.key not in self._grids or self._grids[plane.key][0] != shape:
            self._grids[plane.key] = (shape, grid_of(plane.spec, shape, self.image) if self.image else None)
        return self._grids[plane.key][1]

    def scale(self, plane: Plane, frame: Frame, view: View) -> Scale:
        return self.scales.of(plane.key, plane.spec, frame[plane.array], view.ranges.get(plane.key))

    def grey(self, frame: Frame, view: View) -> Scale:
        assert self.image
        return self.scales.of_image(self.image, frame["intensity"], view.ranges.get("intensity"))
