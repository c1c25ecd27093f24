name: "Study protocol: pneumonia after surgery"
about: >-
  Not for triage: it ignores the impression. It repeats the study of bilingual reports at Asan Medical Center, with its
  labelling rules, the Findings section, and eight stems without which a report is negative.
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
