name: Triage chest imaging for pneumonia
about: It reads the whole report, and the impression outweighs the findings and the history.
questions:
- key: pneumonia
  name: Pneumonia
  kind: finding
  help: |
    Judge by the whole report. Where its parts differ, an addendum decides, then the impression.
    Consolidation, airspace disease or an infiltrate is positive, unless the report puts it down to something else.
    A question in the history, such as "rule out pneumonia", is not a finding.
    Choose Uncertain when the report leaves it open.
  terms: [pneumoni-, PNA, consolidat-, infiltrate, infiltrates, airspace disease, chest infection, lung infection,
    pulmonary infection, 폐렴]
