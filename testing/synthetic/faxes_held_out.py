"""Layouts, spellings and noise that the sorting is not developed on. Score them once, and do not study the misses."""

LAYOUTS = [
    """{clinic} Diagnostics|Final Report
    Specimen Information|Patient Information|Client Information
    Specimen: {code}|{name}|Client #: 88213
    Drawn: {service} / {time}|DOB: {birth} AGE: 54|{doctor}
    Reported: {reported} / {time}|Patient ID: {number}|{street}
    {results}
    Report generated {printed}""",
    """Department of Cardiology, {clinic} Infirmary
    Typed: {reported}
    Clinic date: {service}
    Dr {doctor}
    {street}
    Dear Colleague
    {name}|D.O.B: {birth}|Hosp. No: {number}
    {body}
    Kind regards
    {doctor}
    cc: {relative}""",
    """OPERATIVE NOTE
    PATIENT NAME: {name}
    UNIT #: {number}
    DATE OF BIRTH: {birth}
    DATE OF ADMISSION: {earlier}
    DATE OF OPERATION: {service}
    SURGEON: {doctor}, M.D.
    {body}
    D: {reported} T: {reported}""",
    """{clinic} Physical Therapy|Tel {phone}
    Initial Evaluation
    Client {name}|Acct {foreign}
    Birthdate {birth}|Eval Date {service}
    Date of injury {earlier}|Referred by {doctor}
    Insured party {relative}|Insured DOB {relative_birth}
    {body}
    Plan of care expires {later}""",
    """{name} (MRN {number}) DOB: {birth}|Encounter Date: {service}
    {clinic} Health System
    Office Visit
    Author: {doctor}, MD|Filed: {reported} {time}
    Accompanied by spouse {relative}
    {body}
    Printed by {doctor} at {printed} {time}""",
    """{clinic} Endoscopy Unit
    Surname|Forename|Born|Record Number
    {surname}|{given}|{birth}|{number}
    Procedure performed on {service} by {doctor}
    Previous procedure {earlier}
    {body}
    Next of kin: {relative} {phone}""",
    """{clinic} 의원 진료 의뢰서
    성 명|{name}|생년월일|{birth}
    환자번호|{number}|보호자|{relative}
    진료일자|{service}|발급일|{printed}
    {results}
    의사 성명: {doctor}""",
    """CUMULATIVE RESULTS|{clinic} Pathology Service|Run: {printed} {time}
    Name ........ {name}
    DOB/Sex ..... {birth} M
    Med Rec # ... {number}
    Req. Dr ..... {doctor}
    Coll. Date/Time: {service} {time}|Verified: {reported}
    {results}""",
    """{clinic} Urgent Care
    {street}
    Date: {service}
    To whom it may concern
    This is to confirm that {name} (date of birth {birth}) was treated here today.
    {body}
    May return to work on {later}.
    {doctor}, PA-C""",
    """{clinic} Women's Imaging|MAMMOGRAPHY
    Ordering MD: {doctor}|Study Date: {service} {time}
    Patient: {name}|ID: {number}
    Prior study: {earlier}|Acc: {code}
    {body}
    Read by: {doctor} {reported}""",
]
HELD_OUT = {
    "layouts": LAYOUTS,
    "names": [
        "{SURNAME},{GIVEN} {initial}",
        "{SURNAME} {given}",
        "{GIVEN} {SURNAME}",
        "{given} {initial} {surname}",
        "{surname}, {given} {middle}",
    ],
    "dates": ["%-m/%-d/%Y", "%m-%d-%Y", "%d/%m/%y", "%Y.%m.%d", "%-d %B %Y", "%b %d %Y", "%d%b%Y", "%Y/%m/%d"],
    "fax lines": [
        "{sent:%d-%b-%Y %H:%M}|From:{clinic}|{phone}|Page:{page}/{pages}",
        "{sent:%m/%d/%Y %a %H:%M}|{phone} {clinic}|@{page:04}/{pages:04}",
        "{clinic} Fax Server|{sent:%-m/%-d/%Y %I:%M:%S %p}|PAGE {page}/{pages:03}",
        "To: +1{phone}|Page: {page:02} of {pages:02}|{sent:%Y-%m-%d %H:%M:%S} GMT",
    ],
    "covers": [
        """Facsimile
        {clinic} Health
        Attention: Intake|Sender: {doctor}
        Date: {printed}|Number of pages: 9
        Urgent|For review|Please reply
        This message is intended only for the person named above.""",
        """{clinic} Clinic|{street}
        TO: Referrals desk
        FAX NO: {phone}
        FROM: {doctor}
        RE: {name}
        Total pages sent 4
        Comments: records as requested""",
    ],
    "running heads": ["Patient: {name}|DOB: {birth}", "{name} ({number})", "{clinic}, continued", "", ""],
    "page numbers": ["{page}/{pages}", "Page {page}", "Pg {page} of {pages}", "", "", ""],
    "slips": """0>D 0>o 0>9 1>i 1>7 2>Z 2>7 3>8 4>A 5>6 6>G 6>5 7>1 7>? 8>0 8>6 9>g 9>0 m>rn m>nn d>cl w>vv h>b e>o a>e
    r>n t>f i>j l>! E>F O>Q N>M R>K I>T B>E :>. />7 .>, ->~""".split(),  # noqa: SIM905
    "rates": [0, 0.004, 0.008, 0.016, 0.03],
    "shares": {"lookalike": 62, "lost": 12, "space": 14, "other": 8, "blot": 4},
}
