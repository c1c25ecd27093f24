name: Study pneumonia after surgery
about: >-
  For research, not triage: it reads only the Findings section, and a report with none of eight keywords is negative.
  The rules are from “An Attention Model With Transfer Embeddings to Classify Pneumonia-Related Bilingual Imaging
  Reports” (Asan Medical Center).
questions:
- key: pneumonia_study
  name: Pneumonia (study)
  kind: finding
  section: Findings
  help: |
    Judge by the findings alone, not by the history or the conclusion.
    The label stands for pneumonia as a complication of surgery, so infection after an operation is positive.
    Disease that is not an infection, such as organizing pneumonia or interstitial lung disease, is negative.
    Choose Uncertain when the findings leave it open.
  stems: [pneumoni, consolid, infiltra, bronchiole, hazi, hazzi, opacit, GGO]
  terms: [pneumoni-, bronchopneumoni-, consolid-, infiltra-, 폐렴]
  default: negative
