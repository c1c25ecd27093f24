"""De-identification: replaces the identifiers in free text. It runs without Django.

Three things look for them: what is known of the patient (`known_identifiers`), patterns in English and Korean, and a
named-entity model (`named_entities`). A name that is found once is removed throughout, but a patient called Hodgkin
keeps "Hodgkin lymphoma". Time grows in proportion to the text's length.

    redacted = Redactor().redact(text, Known(names=["José Okafor"], numbers=["004417"]))
    redacted.text, redacted.replacements, redacted.move(start, end)
"""
