"""DICOM: an encapsulated PDF, a structured report, or images such as a scanned page."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pydicom
from PIL import Image
from pydicom import Dataset, pixels

from chartsift.ocr import images
from chartsift.ocr.formats import DecodedPage, PagedFile
from chartsift.ocr.pages import UnreadableFileError
from chartsift.parsers.decoding import clean
from chartsift.parsers.dicom import CONCEPT, KEYWORDS, PREDECESSORS
from chartsift.parsers.parsed_text import ParsedText

UNDEFINED_LENGTH = 0xFFFFFFFF  # the length of an element that marks its own end
MAX_VALUE_LENGTH = 400
PLAIN_VALUES = "TextValue", "PersonName", "DateTime", "Date", "Time"


def open_dicom(path: Path) -> PagedFile:
    dataset = pydicom.dcmread(path, stop_before_pixels=True)
    # pydicom reads what there is of an element that is cut short.
    raw = (element for element in dataset.elements() if isinstance(element, pydicom.dataelem.RawDataElement))
    if any(len(element.value or b"") < element.length < UNDEFINED_LENGTH for element in raw):
        raise EOFError
    return replace(_content(path, dataset), header=_header(dataset))


def _header(dataset: Dataset) -> dict[str, str]:
    earlier = (
        str(instance.get("ReferencedSOPInstanceUID", ""))
        for study in dataset.get("PredecessorDocumentsSequence") or ()
        for series in study.get("ReferencedSeriesSequence") or ()
        for instance in series.get("ReferencedSOPSequence") or ()
    )
    found = {name: clean(str(dataset.get(name) or "")).strip()[:MAX_VALUE_LENGTH] for name in KEYWORDS}
    concept = "".join(_meanings(dataset, "ConceptNameCodeSequence")[:1])
    return found | {PREDECESSORS: " ".join(earlier), CONCEPT: concept}


def _content(path: Path, dataset: Dataset) -> PagedFile:
    media_type, embedded = dataset.get("MIMETypeOfEncapsulatedDocument", ""), dataset.get("EncapsulatedDocument")
    if media_type.lower() == "application/pdf" or (embedded or b"").startswith(b"%PDF"):
        from chartsift.ocr.pdf.rendering import open_pdf

        return open_pdf(dataset.EncapsulatedDocument)
    if "ContentSequence" in dataset:
        return PagedFile(1, lambda _: ParsedText("\n".join(_report_lines(dataset))))
    if "Rows" in dataset:
        return PagedFile(int(dataset.get("NumberOfFrames") or 1), lambda index: _frame(path, dataset, index))
    raise UnreadableFileError("This DICOM file holds no image, PDF or structured report.")


def _report_lines(item: Dataset) -> Iterator[str]:
    values = [str(item.get(name)) for name in PLAIN_VALUES if item.get(name)]
    values += _meanings(item, "ConceptCodeSequence")
    for measured in item.get("MeasuredValueSequence") or ():
        units = (unit.get("CodeValue", "") for unit in measured.get("MeasurementUnitsCodeSequence") or ())
        values += [str(measured.get("NumericValue", "")), *(unit for unit in units if unit != "1")]
    heading = "".join(f"{name}: " for name in _meanings(item, "ConceptNameCodeSequence"))
    values += [f"({reason})" for reason in _meanings(item, "NumericValueQualifierCodeSequence")]
    if values or (heading and item.get("ValueType") == "CONTAINER"):
        yield (heading + " ".join(values)).strip()
    for child in item.get("ContentSequence") or ():
        yield from _report_lines(child)


def _meanings(item: Dataset, sequence: str) -> list[str]:
    return [code.get("CodeMeaning") or "" for code in item.get(sequence) or ()]


def _frame(path: Path, dataset: Dataset, index: int) -> DecodedPage:
    images.check_size(dataset.Columns, dataset.Rows)
    syntax = dataset.file_meta.TransferSyntaxUID
    if not pixels.get_decoder(syntax).is_available:
        raise UnreadableFileError(f"This DICOM image is packed as {syntax.name}. Install pylibjpeg[all] to read it.")
    values = pixels.pixel_array(path, index=index)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, dataset)
    elif values.ndim == 2:
        values = pixels.apply_voi_lut(pixels.apply_modality_lut(values, dataset), dataset)
    values = images.to_eight_bits(values)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        values = 255 - values
    tall, wide = dataset.get("PixelAspectRatio") or dataset.get("PixelSpacing") or (1, 1)
    return DecodedPage(images.decode(Image.fromarray(values), (float(tall), float(wide))))
