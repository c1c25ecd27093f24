name: Sort faxes and scans by type
about: >-
  34 document types in 12 groups, by clinical relevance. The types and groups are from “Automatic Classification of
  Scanned Electronic Health Record Documents”. Which type belongs to which group is our reconstruction.
questions:
- key: type
  name: Document type
  help: Choose the most exact type that fits. If only the group is clear, choose the group.
  options:
  - key: clinical
    name: Clinically relevant
    options:
    - key: immunization
      name: Immunization
      options:
      - {name: Immunizations, examples: [vaccine administration record with dose and lot number]}
    - name: Radiology
      options:
      - {key: ct, name: CT Scan, examples: [computed tomography with contrast]}
      - {name: MRI, examples: [magnetic resonance imaging with T1 and T2 weighted sequences]}
      - {name: Ultrasound, examples: [sonogram with Doppler flow]}
      - {key: x_ray, name: X-Ray, examples: [radiograph with frontal and lateral views]}
    - name: Clinical Notes
      options:
      - {name: Clinical Encounter, examples: [office visit note with assessment and plan]}
      - {name: Correspondence, examples: [letter from a consultant about the patient]}
      - {name: History and Physical, examples: [history of present illness and physical examination]}
      - {name: Hospital Notes, examples: [discharge summary with hospital course]}
      - {name: Operative Reports, examples: [preoperative diagnosis and description of the procedure]}
      - {name: Therapy, examples: [physical therapy evaluation with range of motion and goals]}
    - key: all_orders
      name: Orders
      options:
      - {name: Action Plan, examples: [asthma action plan with green yellow and red zones]}
      - {name: Home Health Orders, examples: [home health certification and plan of care]}
      - {key: orders, name: Other Orders, examples: [physician order for tests or equipment]}
      - {name: Prescriptions, examples: [prescription with quantity to dispense and refills]}
      - {name: Surgery Schedule, examples: [surgery scheduling request with date and surgeon]}
    - name: Patient Provided
      options:
      - {name: Blood Sugar Log, examples: [glucose readings before breakfast lunch and dinner]}
      - {name: Depression Screening, examples: [PHQ-9 little interest or pleasure in doing things]}
      - {name: Questionnaires, examples: [health questionnaire filled in by the patient]}
    - name: Diagnostic
      options:
      - {key: diagnostics, name: Other Diagnostics, examples: [pulmonary function test or sleep study]}
      - {name: Echo, examples: [echocardiogram with ejection fraction]}
      - {name: EKG, examples: [electrocardiogram with sinus rhythm and QRS duration]}
    - name: Laboratory
      options:
      - {name: Laboratory Results, examples: [test results with units and reference ranges]}
      - {name: Pathology, examples: [surgical pathology with gross and microscopic description]}
  - key: not_clinical
    name: Not clinically relevant
    options:
    - name: Insurance
      options:
      - {name: Insurance Card, examples: [member ID and group number and copay]}
      - {name: Insurance Papers, examples: [explanation of benefits and eligibility]}
      - {name: Referral Authorizations, examples: [referral with authorization number and approved visits]}
    - name: Disability
      options:
      - {name: Disability Forms, examples: [attending physician statement for a disability claim]}
      - {name: FMLA, examples: [Family and Medical Leave Act certification]}
      - {name: Worker's Comp, examples: [workers compensation work status report]}
    - name: Registration
      options:
      - {name: Patient Registration, examples: [registration form with address and emergency contact]}
    - name: Consent
      options:
      - {name: Consent Forms, examples: [I consent to the treatment and understand its risks]}
      - {name: Disclosure Authorizations, examples: [authorization to release protected health information]}
    - key: identification
      name: Driver's License
      options:
      - {name: Driver's License, examples: [driver license with class and expiry date]}
