"""A PDF's pages as pixels, each with the text of its own that can be trusted."""

from pathlib import Path

import numpy as np
import pypdfium2 as pdfium
import pypdfium2.raw as raw

from chartsift.apps.documents.reading.formats import Sheet, Source
from chartsift.apps.documents.reading.limits import LONGEST_SIDE
from chartsift.apps.documents.reading.pages import UnreadableFileError

REFUSALS = {
    raw.FPDF_ERR_PASSWORD: "The PDF is locked with a password. Open it, save a copy without one, and send that.",
    raw.FPDF_ERR_SECURITY: "The PDF is locked with a certificate or rights management. Send an unlocked copy.",
}
DAMAGED = "The PDF is damaged or cut short. Scan or send it again."


def open_pdf(file: Path | bytes) -> Source:
    try:
        document = pdfium.PdfDocument(file)
    except pdfium.PdfiumError as error:
        raise UnreadableFileError(REFUSALS.get(error.err_code, DAMAGED)) from None
    document.init_forms()

    def sheet(index: int) -> Sheet:
        page = document[index]
        scale = min(200 / 72, LONGEST_SIDE / max(page.get_size()))
        return Sheet(np.array(page.render(scale, rev_byteorder=True).to_numpy()))

    return Source(len(document), sheet)
