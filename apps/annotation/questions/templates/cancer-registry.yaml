name: Fill in a cancer registry
about: Site, laterality, grade, pT, pN and lymph nodes, from a surgical pathology report.
questions:
- {key: site, name: Primary site, kind: code, vocabulary: Sites}
- key: laterality
  name: Laterality
  options:
  - {name: Left, shortcut: l}
  - {name: Right, shortcut: r}
  - {name: Bilateral, shortcut: b}
  - {name: Not a paired organ, shortcut: n}
- key: grade
  name: Grade
  ordered: true
  help: The highest grade that is given for the invasive tumour.
  options:
  - {name: G1, examples: [well differentiated]}
  - {name: G2, examples: [moderately differentiated]}
  - {name: G3, examples: [poorly differentiated]}
  - {name: G4, examples: [undifferentiated]}
- key: pt
  name: pT
  options:
  - TX
  - T0
  - Tis
  - {name: T1, options: [T1a, T1b, T1c]}
  - {name: T2, options: [T2a, T2b, T2c]}
  - {name: T3, options: [T3a, T3b, T3c]}
  - {name: T4, options: [T4a, T4b, T4c, T4d]}
- key: pn
  name: pN
  options:
  - NX
  - N0
  - {name: N1, options: [N1mi, N1a, N1b, N1c]}
  - {name: N2, options: [N2a, N2b, N2c]}
  - {name: N3, options: [N3a, N3b, N3c]}
- {key: nodes_examined, name: Nodes examined, kind: number, minimum: 0, maximum: 150}
- {key: nodes_positive, name: Nodes positive, kind: number, minimum: 0, at_most: nodes_examined}
