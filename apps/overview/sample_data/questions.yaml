guidelines: |
  Every record here is synthetic. The first answers came from a script, which errs now and then so that there is
  something to adjudicate.

  Choose the most exact type that fits. Judge pneumonia by the findings and the impression, not by the history.
questions:
- key: type
  name: Document type
  options:
  - name: Radiology
    options:
    - {key: xray, name: Chest X-ray, shortcut: x, examples: [chest radiograph]}
    - {key: ct, name: CT, shortcut: c, examples: [computed tomography]}
  - {name: Echo, shortcut: e, examples: [echocardiogram with ejection fraction]}
  - {name: Pathology, shortcut: p, examples: [surgical pathology report]}
  - {name: Laboratory, shortcut: l, examples: [blood test results]}
  - {name: Letter, shortcut: r, examples: [referral letter to a colleague]}
  - name: Paperwork
    options:
    - {name: Insurance, shortcut: i, examples: [insurance member card]}
    - {name: Consent, shortcut: o, examples: [consent to treatment]}
- key: pneumonia
  name: Pneumonia
  kind: finding
  when: {question: type, options: [radiology]}
  terms: [pneumoni-, consolid-, 폐렴]
- key: ejection_fraction
  name: Ejection fraction
  kind: number
  unit: "%"
  minimum: 5
  maximum: 85
  when: {question: type, options: [echo]}
- key: diagnosis
  name: Diagnosis
  kind: code
  vocabulary: Diagnoses
  when: {question: type, options: [pathology]}
- key: size
  name: Tumour size
  kind: number
  unit: mm
  when: {question: type, options: [pathology]}
- key: nodes_examined
  name: Nodes examined
  kind: number
  when: {question: type, options: [pathology]}
- key: nodes_positive
  name: Nodes positive
  kind: number
  at_most: nodes_examined
  when: {question: type, options: [pathology]}
- key: ever_pneumonia
  name: Ever had pneumonia
  rolls_up: {question: pneumonia, by: any}
- key: latest_ejection_fraction
  name: Latest ejection fraction
  rolls_up: {question: ejection_fraction, by: latest}
