"""The encodings that a person can choose from."""

from chartsift.parsers.decoding import codec_of

ENCODINGS = {
    "utf-8": "Unicode (UTF-8)",
    "utf-16-le": "Unicode (UTF-16 LE)",
    "utf-16-be": "Unicode (UTF-16 BE)",
    "utf-32-le": "Unicode (UTF-32 LE)",
    "utf-32-be": "Unicode (UTF-32 BE)",
    "cp1252": "Western European (Windows-1252, ISO 8859-1)",
    "iso8859-15": "Western European (ISO 8859-15)",
    "mac-roman": "Western European (Mac)",
    "cp850": "Western European (DOS 850)",
    "cp437": "United States (DOS 437)",
    "cp1250": "Central European (Windows-1250)",
    "iso8859-2": "Central European (ISO 8859-2)",
    "cp852": "Central European (DOS 852)",
    "cp1257": "Baltic (Windows-1257)",
    "iso8859-13": "Baltic (ISO 8859-13)",
    "cp1251": "Cyrillic (Windows-1251)",
    "koi8-r": "Cyrillic (KOI8-R)",
    "koi8-u": "Cyrillic (KOI8-U)",
    "iso8859-5": "Cyrillic (ISO 8859-5)",
    "cp866": "Cyrillic (DOS 866)",
    "cp1253": "Greek (Windows-1253)",
    "iso8859-7": "Greek (ISO 8859-7)",
    "cp1254": "Turkish (Windows-1254, ISO 8859-9)",
    "cp1255": "Hebrew (Windows-1255)",
    "iso8859-8": "Hebrew (ISO 8859-8)",
    "cp1256": "Arabic (Windows-1256)",
    "iso8859-6": "Arabic (ISO 8859-6)",
    "cp874": "Thai (Windows-874, TIS-620)",
    "cp1258": "Vietnamese (Windows-1258)",
    "cp949": "Korean (CP949, EUC-KR)",
    "cp932": "Japanese (Shift JIS)",
    "euc_jp": "Japanese (EUC-JP)",
    "iso2022_jp": "Japanese (ISO-2022-JP)",
    "gb18030": "Simplified Chinese (GB18030, GBK)",
    "cp950": "Traditional Chinese (Big5)",
}


def name_of(encoding: str) -> str:
    return ENCODINGS.get(codec_of(encoding).removesuffix("-sig"), encoding.upper())


def choices(named: str) -> dict[str, str]:
    """The usual encodings, plus the chosen one."""
    return ENCODINGS | {named: name_of(named)} if named else ENCODINGS
