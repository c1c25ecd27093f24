"""Plain text processing. It imports no other package, and answers each of these questions for the whole product:

- Is this the same word? `folding` for case and accents, `ocr_confusions` for misread characters.
- Where are the words? `tokens`.
- Is this the same date, or quantity? `dates`, `date_finder` and `quantities`.
- Is this the same person? `names`.
"""
