name: Route reports to a specialty
about: >-
  Heart, brain, reproductive or digestive. The classes are those of MedicAI, in “Improving Clinical Efficiency and
  Reducing Medical Errors through NLP-enabled diagnosis of Health Conditions from Transcription Reports”.
questions:
- key: organ_system
  name: Organ system
  help: The system that the report is mainly about.
  options:
  - {name: Heart, shortcut: h, examples: [cardiology report on the heart and coronary arteries]}
  - {name: Brain, shortcut: b, examples: [neurology or neurosurgery report on the brain and nerves]}
  - {name: Reproductive, shortcut: r, examples: [obstetrics or gynecology or urology report]}
  - name: Digestive
    shortcut: d
    help: Nephrology belongs here too, as in MedicAI.
    examples: [gastroenterology report on the stomach and bowel]
