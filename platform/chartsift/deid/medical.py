"""The words of anatomy, pathology and care, which a model trained on news takes for names."""

import re

_WORDS = """
    abdomen abscess addendum adenoid adhesion adipose adnexa airway allergy alveolar amyloid anal anemia aneurysm
    angina ankle anterior antrum anus aorta apex apical appendix areola artery ascites aspirate assay asthma atrial
    atrium atypia axial axilla basal benign bile biliary bladder bolus bowel breast bursa calculus calyx cancer
    cannula capsule cardia cardiac carotid cassette catheter caudal cava cecal cecum celiac central cervix clamp
    clavicle clip cocci coccyx coli colloid colon colonic cornea cortex costal cranial creatinine cribriform cyst
    cystic dermal dermis dialysis distal dorsal drain duct ductal dura edema effusion embolus erythema fascia femoral
    femur fetal fetus fever fibula fistula focal foci follicle foramen forceps formalin fossa fracture fundus ganglion
    gland glioma glucose graft groin gross grossly hernia hilar hilum humerus ileal ileum ileus iliac implant infarct
    inferior insulin invasive iris jejunum kidney labia larynx lesion ligament lingula liver lobar lobe lobule lumbar
    lumen lung malignant mandible marrow maxilla medial medulla meniscus mitral mucin mucinous mucosa murmur muscle
    nasal nausea nerve nevus nipple nodal nodule nuclear nuclei omental omentum oral orifice ovarian ovary palate
    pancreas papilla parotid patella pelvic pelvis penis pleura pleural plexus polyp portal posterior propria prostate
    proximal pulse pylori pylorus quadrant radial radius rectal rectum reflux renal retina sacral sacrum saline scalp
    scalpel scapula sclera scrotum sentinel sepsis septal septum serosa serosal serous serum sigmoid sinus situ spleen
    splenic sputum stain staining staple stapler stent sterile sternum stitch stomach stroma stromal suture synoptic
    tendon testis thorax thrombus thymus thyroid tibia tonsil toto trachea trocar ulcer ulna ureter urethra urethral
    urine uterine uterus vagina valve vein vena venous ventral ventricle vertebra viscera vulva vulvar
"""
_BEGINNINGS = """
    adeno adren anastom anesth angio antero anti(?=[a-z]{4}) aorto arteri arthr bronch carcin cardio cerebr chemo
    chole chondr chromo circumf colorec cranio cysto cyto dermat diabet diaphr diverti duoden dys electro encephal
    endo(?=...) entero eosin epiderm epithel esophag extra fibr gallb gallst gastr glomer granul haem hemat hemi(?!ng)
    hemo hepat histo hydro hyper hypo hyster immuno infra inter intra laparo laryng leuk lipo lymph macro mammo
    mediast mening mesent meso metasta micro muco multi muscul myel myo(?!u?n) necro neopla nephr neuro oesophag onco
    oophor orth osteo pancrea paraff parat paren peri(?=[a-z]{5}) phary pneum poly postero postop preop pseudo pulmon
    pyel radio recto retro salping sclero spondyl squam sub(?:cut|cla|muc|ser|cap|xi|dur) supra synov tachy thorac
    thromb tracheo trans tubul ultra unre uro(?=...) vascul vaso ventric
"""
_ENDINGS = """
    [a-z]omas? [aic]tions? ary asis astic ated atic ative azole bacter caine cillin coccus cytes? cytic emia eous eral
    genic gram graphy ical ically ified inal ious itis ized keratin mab mycin oidal olog(?:y|ic) olol onal opathy
    oscop[ey] osis plasia plasty platin pril rubicin sartan sions? statin taxel thelial tinib tomy ular
"""
_LISTED = frozenset(_WORDS.split())
_FORMED = re.compile(rf"^(?:{'|'.join(_BEGINNINGS.split())})[a-z]{{2}}|[a-z]{{3}}(?:{'|'.join(_ENDINGS.split())})$")
_NAMES_THAT_FIT = frozenset({"hilary", "hillary", "rosemary", "zachary", "mcleary", "o'leary", "ingram", "cardinal"})


def is_medical(word: str) -> bool:
    """`word` is in lower case."""
    return (
        word in _LISTED
        or word.removesuffix("s") in _LISTED
        or (bool(_FORMED.search(word)) and word not in _NAMES_THAT_FIT)
    )
