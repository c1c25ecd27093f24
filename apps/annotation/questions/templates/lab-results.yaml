name: Read lab results
about: Each result with its value, unit, range, flag, specimen and date. It is suggested at once, with no training.
questions:
- {key: lab_test, name: Lab test, kind: code, group: Lab result, required: false, vocabulary: Lab tests}
- {key: lab_value, name: Value, kind: number, group: Lab result, required: false, help: "As printed, such as 1.62 or <0.01."}
- {key: lab_text, name: Result in words, kind: text, group: Lab result, required: false, help: Such as Negative or 2+.}
- {key: lab_unit, name: Unit, kind: text, group: Lab result, required: false}
- {key: lab_range, name: Reference range, kind: text, group: Lab result, required: false}
- key: lab_flag
  name: Flag
  group: Lab result
  required: false
  help: Only if the report flags it.
  options:
  - {key: high, name: High}
  - {key: low, name: Low}
  - {key: critical_high, name: Critically high}
  - {key: critical_low, name: Critically low}
  - {key: critical, name: Critical}
  - {key: abnormal, name: Abnormal}
- key: lab_specimen
  name: Specimen
  group: Lab result
  required: false
  options:
  - {key: blood, name: Blood}
  - {key: urine, name: Urine}
  - {key: csf, name: CSF}
  - {key: stool, name: Stool}
  - {key: fluid, name: Other fluid}
- {key: lab_date, name: Collected, kind: date, group: Lab result, required: false}
