name: Abstract pathology reports
about: >-
  Age, sex, diagnosis, genetic marker and therapy. The fields are those of IDEAL-X, in “Support patient search on
  pathology reports with interactive online learning based data extraction”.
questions:
- {key: age, name: Age, kind: number, unit: years, minimum: 0, maximum: 120, help: At the time of the report.}
- key: sex
  name: Sex
  options:
  - {name: Female, shortcut: f}
  - {name: Male, shortcut: m}
- key: diagnosis
  name: Diagnosis
  kind: code
  many: true
  vocabulary: Diagnoses
  help: What the patient is found to have. Leave out what is ruled out, and what relatives had.
- key: genetic_marker
  name: Genetic marker
  kind: code
  many: true
  vocabulary: Genetic markers
  mappings: {HER-2/neu: HER2}
- {key: therapy, name: Therapy, kind: code, many: true, vocabulary: Therapies, help: Treatments and procedures.}
