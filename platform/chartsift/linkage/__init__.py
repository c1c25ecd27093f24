"""Record linkage for faxes: splitting into documents, patient matching, dates of service and duplicate pages."""
