"""Files that already hold text: documents, tables, and HL7 and FHIR messages."""
