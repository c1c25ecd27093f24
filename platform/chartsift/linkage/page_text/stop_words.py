"""Words that stand near a name on a page and are never part of it."""

_WORDS = """
    a about after also and are as at be been before but by for from had has have her here his if in into is it its no
    not of on or our per she that the their then there these they this to today was we were when which who with would
    md rn np phd mbbs facs dr mr mrs ms prof doctor nurse patient pt physician surgeon pathologist radiologist
    resident attending staff signed electronically signature reviewed name date dob mrn age sex gender male female
    phone fax tel address account accession med rec ref number id room report result results final diagnosis history
    clinical specimen specimens received procedure findings impression comment comments note microscopic description
    none unknown normal negative positive left right tumor tumour lymph node nodes biopsy tissue margin margins frozen
    section consult hospital clinic department service medical surgery surgical ct mri er icu please thank dear monday
    tuesday wednesday thursday friday saturday sunday o'clock vivo pager acct apt suite
"""
NEVER_NAMES = frozenset(_WORDS.split())
