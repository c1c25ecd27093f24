"""De-identification: finds and replaces the identifiers in free text. It runs without Django.

A learned tagger is the core (`tagger`). Beside it run the details on file (`known_identifiers`), a few exact
`patterns`, and rules for Korean. What any of them finds is replaced by a label, or by one of the `surrogates`.

    redacted = Redactor().redact(text, Known(names=["José Okafor"], numbers=["004417"]))
    redacted.text, redacted.replacements, redacted.move(start, end)
"""
