"""The two DICOM objects, without their pixels. DICOM has no class for OCT outside the eye and the vessels."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.filebase import DicomFileLike
from pydicom.filewriter import write_sequence_item
from pydicom.tag import Tag
from pydicom.valuerep import DSfloat

PRIVATE_GROUP, PRIVATE_CREATOR = 0x0011, "liveoct"
_UNKNOWN = ("PatientBirthDate", "PatientSex", "StudyDate", "StudyTime", "AccessionNumber", "ReferringPhysicianName")


def _item(**values: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def _code(value: str, scheme: str, meaning: str) -> list[Dataset]:
    return [_item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


def _decimal(value: float) -> DSfloat:
    return DSfloat(float(value), auto_format=True)


def _new_uid() -> uid.UID:
    return uid.generate_uid(prefix=None)  # random, so that it says nothing of this computer


class Scan:
    """Rows are depths and columns are lines, in the probe's own coordinates, which are not the patient's."""

    def __init__(
        self,
        shape: tuple[int, int, int, int],
        spacing_mm: tuple[float | None, ...],
        first_slice: int,
        simulated: bool,
        identity: Mapping[str, str],
        body_part: str,
    ) -> None:
        self._shape, self._frames = shape, shape[0] * shape[1]
        self._title = "SIMULATED " if simulated else ""
        line_mm, depth_mm, self._bscan_mm = spacing_mm
        self._first_slice = first_slice
        self._spacing = [_decimal(depth_mm), _decimal(line_mm)] if line_mm and depth_mm else None
        self._shared = {
            **dict.fromkeys(_UNKNOWN, ""),
            **identity,
            **({"BodyPartExamined": body_part} if body_part else {"Laterality": ""}),
            "SpecificCharacterSet": "ISO_IR 192",
            "StudyInstanceUID": _new_uid(),
            "Modality": "OCT",
            "Manufacturer": "liveoct",
            "ManufacturerModelName": "liveoct",
            "DeviceSerialNumber": "none",
            "SoftwareVersions": metadata.version("liveoct"),
            "InstanceNumber": 1,
            "ContentDate": time.strftime("%Y%m%d"),
            "ContentTime": time.strftime("%H%M%S"),
            "FrameOfReferenceUID": _new_uid(),
            "PositionReferenceIndicator": "",
            "BurnedInAnnotation": "NO",
            "PresentationLUTShape": "IDENTITY",
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "NumberOfFrames": self._frames,
            "Rows": shape[2],
            "Columns": shape[3],
        }
        self._is_placed = bool(self._spacing and (self._bscan_mm or shape[1] == 1))

    def image(self, lowest_db: float, db_per_count: float, grey_db: tuple[float, float]) -> Dataset:
        dataset = self._series(uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, 1, "OCT, in dB")
        dataset.update(_item(BitsAllocated=16, BitsStored=16, HighBit=15, PixelRepresentation=0))
        dataset.update(_item(ConversionType="WSD", PatientOrientation="", ImageType=["DERIVED", "SECONDARY"]))
        dataset.update(_item(RescaleIntercept=lowest_db, RescaleSlope=db_per_count, RescaleType="US"))
        dataset.update(_window(*grey_db))
        dataset.add_new("PixelPaddingValue", "US", 0)
        if self._frames > 1:
            dataset.FrameIncrementPointer = Tag("FrameLabelVector" if not self._bscan_mm else "SliceLocationVector")
            vector = [_decimal(self._z_mm(z)) if self._bscan_mm else f"{t},{z}" for t, z in self._places()]
            dataset.add_new(dataset.FrameIncrementPointer, "DS" if self._bscan_mm else "SH", vector)
        if self._is_placed:
            dataset.SharedFunctionalGroupsSequence = [self._geometry()]
        if self._spacing:
            dataset.PixelSpacing = self._spacing
        return dataset

    def image_frames(self) -> Iterator[Dataset] | None:
        """The functional groups of each frame, if its place is known."""
        if not self._is_placed:
            return None
        return (self._position(bscan) for _, bscan in self._places())

    def attenuation_map(self, image: Dataset, label: str, range_per_mm: tuple[float, float]) -> Dataset:
        kind, dimensions = ["DERIVED", "PRIMARY", "VOLUME", "QUANTITY"], _new_uid()
        dataset = self._series(uid.ParametricMapStorage, 2, label)
        dataset.update(_item(BitsAllocated=32, ImageType=kind, LossyImageCompression="00"))
        dataset.update(_item(RecognizableVisualFeatures="NO", ContentQualification="RESEARCH"))
        dataset.update(_item(ContentLabel="ATTENUATION", ContentDescription=label[:64], ContentCreatorName=""))
        dataset.AcquisitionContextSequence = []
        dataset.DimensionOrganizationSequence = [_item(DimensionOrganizationUID=dimensions)]
        dataset.DimensionIndexSequence = [
            _item(
                DimensionOrganizationUID=dimensions, DimensionIndexPointer=Tag(index), FunctionalGroupPointer=Tag(group)
            )
            for index, group in (
                ("TemporalPositionIndex", "FrameContentSequence"),
                ("InStackPositionNumber", "FrameContentSequence"),
            )
        ]
        dataset.ReferencedSeriesSequence = [
            _item(SeriesInstanceUID=image.SeriesInstanceUID, ReferencedInstanceSequence=[_item(**_reference_to(image))])
        ]
        shared = self._geometry()
        shared.ParametricMapFrameTypeSequence = [_item(FrameType=kind)]
        shared.PixelValueTransformationSequence = [_item(RescaleIntercept=0, RescaleSlope=1, RescaleType="US")]
        shared.FrameVOILUTSequence = [_window(*range_per_mm)]
        quantity = _item(
            ValueType="CODE",
            ConceptNameCodeSequence=_code("246205007", "SCT", "Quantity"),
            ConceptCodeSequence=_code("112031", "DCM", "Attenuation Coefficient"),
        )
        shared.RealWorldValueMappingSequence = [
            _item(
                LUTLabel="ATTENUATION",
                LUTExplanation=label[:64],
                MeasurementUnitsCodeSequence=_code("/mm", "UCUM", "per millimetre"),
                QuantityDefinitionSequence=[quantity],
                RealWorldValueIntercept=0.0,
                RealWorldValueSlope=1.0,
                DoubleFloatRealWorldValueFirstValueMapped=float(np.finfo(np.float32).min),
                DoubleFloatRealWorldValueLastValueMapped=float(np.finfo(np.float32).max),
            )
        ]
        dataset.SharedFunctionalGroupsSequence = [shared]
        return dataset

    def map_frames(self, image: Dataset) -> Iterator[Dataset]:
        source = _reference_to(image)
        purpose = _code("121322", "DCM", "Source image for image processing operation")
        for number, (when, bscan) in enumerate(self._places(), 1):
            own = self._position(bscan)
            frame = {"ReferencedFrameNumber": number} if self._frames > 1 else {}
            content = {"TemporalPositionIndex": when + 1, "StackID": "1", "InStackPositionNumber": bscan + 1}
            own.FrameContentSequence = [_item(DimensionIndexValues=[when + 1, bscan + 1], **content)]
            own.DerivationImageSequence = [
                _item(
                    DerivationCodeSequence=_code("110001", "DCM", "Image Processing"),
                    SourceImageSequence=[_item(PurposeOfReferenceCodeSequence=purpose, **source, **frame)],
                )
            ]
            yield own

    def _places(self) -> Iterator[tuple[int, ...]]:
        """The time and the B-scan of each frame."""
        return np.ndindex(self._shape[:2])

    def _series(self, sop_class: uid.UID, number: int, title: str) -> Dataset:
        uids = {"SOPClassUID": sop_class, "SOPInstanceUID": _new_uid(), "SeriesInstanceUID": _new_uid()}
        return _item(**self._shared, **uids, SeriesNumber=number, SeriesDescription=(self._title + title)[:64])

    def _geometry(self) -> Dataset:
        assert self._spacing
        across = {"SpacingBetweenSlices": _decimal(self._bscan_mm)} if self._bscan_mm else {}
        measures = _item(
            PixelSpacing=self._spacing, SliceThickness=_decimal(self._bscan_mm or self._spacing[1]), **across
        )
        return _item(
            PixelMeasuresSequence=[measures],
            PlaneOrientationSequence=[_item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        )

    def _position(self, bscan: int) -> Dataset:
        return _item(PlanePositionSequence=[_item(ImagePositionPatient=[0, 0, _decimal(self._z_mm(bscan))])])

    def _z_mm(self, bscan: int) -> float:
        return round((self._first_slice + bscan) * (self._bscan_mm or 0), 6)


def _reference_to(image: Dataset) -> dict[str, uid.UID]:
    return {"ReferencedSOPClassUID": image.SOPClassUID, "ReferencedSOPInstanceUID": image.SOPInstanceUID}


def _window(low: float, high: float) -> Dataset:
    return _item(WindowCenter=_decimal((low + high) / 2), WindowWidth=_decimal(max(high - low, 1)))


def save(
    dataset: Dataset, provenance: str, frames: Iterable[Dataset] | None, planes: Iterable[np.ndarray], path: Path
) -> None:
    """The frames' functional groups and their pixels are a file's last two elements, and go there one at a time."""
    dataset.private_block(PRIVATE_GROUP, PRIVATE_CREATOR, create=True).add_new(0x01, "UT", provenance)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    keyword, kind = ("PixelData", "OW") if dataset.BitsAllocated == 16 else ("FloatPixelData", "OF")
    with path.open("wb") as file:
        dataset.save_as(file, enforce_file_format=True)
        encoder = DicomFileLike(file)
        encoder.is_little_endian, encoder.is_implicit_VR = True, False
        if frames is not None:
            with _long_element(encoder, "PerFrameFunctionalGroupsSequence", "SQ"):
                for frame in frames:
                    write_sequence_item(encoder, frame, ["UTF8"])
        with _long_element(encoder, keyword, kind):
            file.writelines(plane.data for plane in planes)


@contextmanager
def _long_element(encoder: DicomFileLike, keyword: str, kind: str) -> Iterator[None]:
    """Its value is whatever is written meanwhile. The length before it is filled in afterwards."""
    encoder.write_tag(Tag(keyword))
    encoder.write(kind.encode() + bytes(2))
    length_at = encoder.tell()
    encoder.write_UL(0)
    start = encoder.tell()
    yield
    length = encoder.tell() - start
    encoder.seek(length_at)
    encoder.write_UL(length)
    encoder.seek(0, os.SEEK_END)
