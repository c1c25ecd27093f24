"""What an erasure does to each table. A test fails for a table that is not here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Follows:
    """A row goes with any patient, document, page or subject that it points at."""


@dataclass(frozen=True)
class Cleaned:
    """People type these columns, so the patient's name and record number are taken out of them.

    Where a wrong guess would change how the project works, only a whole name or a long number counts.
    """

    columns: tuple[str, ...]
    project: str = "project"
    only_if_sure: bool = False


@dataclass(frozen=True)
class By:
    """It has a step of its own."""

    step: str


@dataclass(frozen=True)
class Kept:
    why: str


Rule = Follows | Cleaned | By | Kept
FOLLOWS = Follows()
STAFF = Kept("It is about the people who use ChartSift.")
SETTINGS = Kept("It holds settings, ids and figures.")
RECORDS, UPLOADS, MODELS = By("removing._remove_records"), By("uploads.clear"), By("models.erasure.erase_from_models")
DATASETS, TERMS = By("datasets.versions.erase_from_datasets"), By("removing._unlearn_terms")
FAXES = By("faxes.keep_others_pages")

# A library's tables may be named all at once, by its label.
RULES: dict[str, Rule | tuple[Rule, ...]] = {
    "account": STAFF,
    "auth": STAFF,
    "axes": STAFF,
    "contenttypes": SETTINGS,
    "django_q": Kept("Its tables stay empty."),
    "mfa": STAFF,
    "socialaccount": STAFF,
    "sessions.Session": By("cleaning.drop_messages"),
    "accounts.AuditEvent": Kept("It holds ids, and is never altered."),
    "accounts.Invitation": STAFF,
    "accounts.Member": STAFF,
    "accounts.Project": Cleaned(("description",), "pk", only_if_sure=True),
    "accounts.Receipt": By("cleaning.drop_replies"),
    "accounts.RequestCount": STAFF,
    "accounts.Token": STAFF,
    "accounts.User": STAFF,
    "accounts.User_groups": STAFF,
    "accounts.User_user_permissions": STAFF,
    "jobs.Job": (By("removing._take_jobs"), UPLOADS, Cleaned(("error",))),
    "documents.Change": (FOLLOWS, Cleaned(("summary", "diff"), "upload__project")),
    "documents.Document": RECORDS,
    "documents.DocumentIdentifier": FOLLOWS,
    "documents.Document_supersedes": FOLLOWS,
    "documents.Grant": FOLLOWS,
    "documents.LabelledRow": FOLLOWS,
    "documents.Merge": FOLLOWS,
    "documents.Page": RECORDS,
    "documents.Patient": RECORDS,
    "documents.PatientIdentifier": FOLLOWS,
    "documents.Problem": (UPLOADS, Cleaned(("part", "cause"), "upload__project")),
    "documents.Reading": RECORDS,
    "documents.ReadingSettings": SETTINGS,
    "documents.SourceVersion": FOLLOWS,
    "documents.Upload": (UPLOADS, Cleaned(("name", "error"))),
    "annotation.Answer": FOLLOWS,
    "annotation.Assignment": (FOLLOWS, Cleaned(("note",))),
    "annotation.Batch": Cleaned(("name", "query")),
    "annotation.Batch_people": STAFF,
    "annotation.Comment": (FOLLOWS, Cleaned(("text",), "subject__project")),
    "annotation.Exposure": FOLLOWS,
    "annotation.Fact": FOLLOWS,
    "annotation.Flag": (FOLLOWS, Cleaned(("comment",), "subject__project")),
    "annotation.LabellingSettings": Cleaned(("guidelines",), only_if_sure=True),
    "annotation.Option": Cleaned(("help", "examples"), "question__project", only_if_sure=True),
    "annotation.Question": Cleaned(("help",), only_if_sure=True),
    "annotation.QuestionRevision": Cleaned(("definition",), "question__project", only_if_sure=True),
    "annotation.Source": STAFF,
    "annotation.Subject": (RECORDS, Cleaned(("reason",))),
    "annotation.Suggestion": (FOLLOWS, MODELS),
    "annotation.Term": TERMS,
    "annotation.TermName": TERMS,
    "annotation.Vocabulary": SETTINGS,
    "models.Forecast": FOLLOWS,
    "models.Goal": SETTINGS,
    "models.LearningSettings": MODELS,
    "models.Posted": FOLLOWS,
    "models.QuestionModel": SETTINGS,
    "models.Suspect": FOLLOWS,
    "models.Training": MODELS,
    "models.TrainingFile": MODELS,
    "models.TrainingSet": MODELS,
    "models.Validation": MODELS,
    "models.Version": MODELS,
    "datasets.Dataset": (
        DATASETS,
        Cleaned(("name", "description", "query", "phrases", "error")),
        Cleaned(("sheet",), only_if_sure=True),
    ),
    "datasets.Dataset_readers": STAFF,
    "datasets.Dataset_seen_by": STAFF,
    "datasets.DatasetFile": DATASETS,
    "datasets.DatasetRow": DATASETS,
    "charts.FollowedPatient": FOLLOWS,
    "search.PatientList": SETTINGS,
    "search.PatientList_patients": FOLLOWS,
    "search.SavedSearch": Cleaned(("name", "query")),
    "charts.SeenDocument": FOLLOWS,
    "charts.SignOff": FOLLOWS,
    "charts.TriageRule": Cleaned(("name", "query"), only_if_sure=True),
    "search.PendingDocument": FOLLOWS,
    "search.IndexedWord": By("steps.forget_words"),
    "search.IndexEntry": FOLLOWS,
    "mailroom.Delivery": FOLLOWS,
    "mailroom.DismissedUpload": Kept("It holds an upload's id."),
    "mailroom.Fax": (FAXES, FOLLOWS),
    "mailroom.MailSettings": SETTINGS,
    "mailroom.Proposal": Kept("It holds ids, dates and offsets, and goes with its fax."),
    "mailroom.Sheet": (FAXES, FOLLOWS),
    "erasure.Erasure": Kept("It holds ids, counts and keyed hashes."),
}


def rules_for(label: str) -> tuple[Rule, ...]:
    found = RULES.get(label) or RULES.get(label.partition(".")[0], ())
    return found if isinstance(found, tuple) else (found,)
