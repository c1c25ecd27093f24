"""De-identification of a dataset: its rows, the preview, and the checks of what redaction missed."""
