"""The wordings and spellings of the `held-out` half. Once their misses are read and fixed, write new ones."""

WORDINGS = {
    "labelled": """
        PATIENT NAME ... {patient} ... HOSP NO {mrn}
        Client {patient} | Birthdate {birth} | File {mrn}
        Requested by: {person}   Callback: {phone}
        Prosector: {person}
        Cosigned {date} by {person}, DO
        Primary care: {person}, {hospital}
        Responsible party {person}, cell {phone}
        Ship to: {street}, {town}, NV {zip}
        Residence - {street}, {town}
        Exam date/time: {date} 09:15
        Discharge: {date}   Follow-up: {day}
        Lab ref {accession}   Visit # {number}
        Taxpayer no. {ssn}
        Permit: {licence}
        Tag number {plate}; chassis {vin}
        Generator S/N {device}
        Reply to {email} or visit {url}
        Host {ip}
        Mr {surname} and Ms. {surname} were present.
        Her niece {given} is the proxy.
        Age at diagnosis: {age}
        A {age} yr old widower from {town}.
    """,
    "unlabelled": """
        {accession}   {patient}   {date}
        Thank you for sending {patient} to us.
        {patient_given} walked in without help.
        Each cassette bears the name {patient_surname} and {mrn}.
        {person} assisted throughout.
        These findings were phoned to {person} on {date}.
        Both {surname} and {surname} favor a benign process.
        We will ask {given} to collect the prescription.
        The ambulance came from {street} in {town}.
        She teaches school in {town}.
        A port was placed at {hospital} in {month}.
        Symptoms began around {day} and worsened.
        Stable since the study dated {date}.
        Try {phone} after five.
        Blocks from {accession} were recut.
        The valve, {device}, is well seated.
        She celebrated turning {age} last spring.
    """,
    "Korean": """
        수진자 {korean_patient} / 병록번호 {mrn} / {resident}
        {korean_patient} 환자는 {korean_date}부터 발열이 지속되었다.
        담당 전공의 {korean_person}, 원내 {korean_phone}
        딸 {korean_person}이 수술 동의서에 서명함.
        {age}세 남환으로 {date} brain MRI에서 급성 경색 확인됨.
        거주지는 {korean_address}이며 독거 중임.
        검체 {accession} 면역염색 결과는 추후 보고 예정.
    """,
}
SPELLINGS = {
    "date": ["%m/%d/%y", "%-d/%-m/%Y", "%A, %B %-d, %Y", "%d %b %Y", "%d-%m-%Y", "%Y-%m-%d", "%m.%d.%y", "%b-%d-%Y"],
    "month": ["%B, %Y", "%b. %Y", "%Y-%m", "%b-%y"],
    "day": ["%b. %-d", "%B %d", "%d/%m", "%-d-%b"],
    "korean_date": ["%Y년%m월%d일", "%y.%m.%d", "%Y-%m-%d"],
    "phone": ["(%##)###-####", "1-%##-###-####", "%## ### ####", "%##/###-####", "+44 ## #### ####"],
    "korean_phone": ["010 #### ####", "051-###-####", "+82-10-####-####"],
    "mrn": ["%########", "??-######", "#### ####"],
    "number": ["?########", "%##-######-#", "??#######?"],
    "accession": ["??-##-#####", "S####-######", "##?####", "?##/#####"],
    "ssn": ["###-##-####", "###.##.####"],
    "licence": ["?##-##-####", "########", "??-#####"],
    "plate": ["###-???", "???####", "#??-###"],
    "vin": ["#?#??##?##?######"],
    "device": ["??#######", "####-??-###", "?######"],
    "resident": ["######-%######"],
    "zip": ["#####", "#####-####"],
    "person": ["{0} {1}", "{1}, {0}", "{0} {2} {1}", "{0[0]}.{2}. {1}"],
    "hospital": ["{0} Community Hospital", "St. {0} Hospital", "{0} Surgical Center", "{0} Health"],
}
