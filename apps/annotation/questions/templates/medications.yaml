name: Read medications
about: Each drug with its dose, route, frequency and status. It is suggested at once, with no training.
questions:
- {key: med_drug, name: Drug, kind: code, group: Medication, required: false, vocabulary: Drugs}
- {key: med_dose, name: Dose, kind: text, group: Medication, required: false}
- key: med_route
  name: Route
  group: Medication
  required: false
  options: [Oral, Intravenous, Intramuscular, Subcutaneous, Sublingual, Inhaled, Nasal, Topical, Transdermal,
    Ophthalmic, Otic, Rectal, Vaginal, Feeding tube]
- {key: med_frequency, name: Frequency, kind: text, group: Medication, required: false}
- key: med_status
  name: Medication status
  group: Medication
  required: false
  help: What this document says. A drug that is held counts as stopped.
  options: [Taking, Stopped, Allergy]
