"""ChartSift turns faxes, scans and free-text reports into records that can be trusted."""

__version__ = "0.4.0"
