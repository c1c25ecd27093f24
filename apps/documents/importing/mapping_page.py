"""The page for mapping a table's columns, with its preview."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render

from chartsift.accounts import audit
from chartsift.accounts.access import project_page
from chartsift.accounts.models import Member
from chartsift.accounts.roles import Right
from chartsift.apps.documents.importing import encodings, mappings, uploads
from chartsift.apps.documents.models import Upload
from chartsift.apps.documents.signals import import_hooks
from chartsift.errors import UserError
from chartsift.parsers.rows import Row
from chartsift.parsers.tables.mapping import ColumnMapping

ROLES = {
    "Document": {
        "text": "Text",
        "file": "Name of a scan's file",
        "source_id": "Report id",
        "clinical_date": "Clinical date",
        "title": "Title",
    },
    "Patient": {
        "record_number": "Record number",
        "authority": "Issuer of the record number",
        "patient_name": "Full name",
        "family_name": "Family name",
        "given_name": "Given name",
        "middle_name": "Middle name",
        "birth_date": "Birth date",
        "sex": "Sex",
    },
    "Other": {"metadata": "Keep as metadata", "ignored": "Leave out"},
}
COLUMN_ROLES = {"rater", *(role for group in ROLES.values() for role in group)}
LABEL = "label:"
ORDERS = {"day_first": "Day first", "month_first": "Month first", "year_first": "Year first"}
TYPES = {"text": "Text", "number": "Number", "date": "Date"}
MARKS = {"point": "Decimal point (1,080.25)", "comma": "Decimal comma (1.080,25)"}
REPEATED_IDS = {
    "join": "Join them as one report",
    "separate": "Keep each as its own document",
    "replace": "Later rows correct earlier ones",
}
# The selects beside a column's role, and the mapping's key for each.
SETTINGS = {"type": "types", "order": "date_orders", "mark": "decimal_marks"}
TYPED_ROLES = ("metadata", "clinical_date", "birth_date")
SAMPLES = 3


@project_page(Right.UPLOAD)
def columns(request: HttpRequest, member: Member, upload_id: int) -> HttpResponse:
    upload = uploads.find(member, upload_id)
    audit.record_shown(member, "upload.previewed", upload)
    questions = import_hooks.label_questions(member.project_id) if member.may(Right.MANAGE) else {}
    if request.method == "POST":
        result, chosen = _as_posted(member, upload, request.POST)
        if "import" in request.POST and not result.problems:
            uploads.map_columns(member, upload, result.mapping.to_json())
            return redirect("upload", member.project.slug, upload.pk)
    else:
        result = uploads.try_mapping(member, upload)
        result = result if upload.mapping else _with_likely_labels(member, upload, result, questions)
        chosen = _roles_by_column(result.mapping)
    labels = {f"{LABEL}{key}": f"Label: {name}" for key, name in questions.items()}
    context = {
        "upload": upload,
        "result": result,
        "columns": [_column(result, name, chosen.get(name, "metadata")) for name in result.preview.columns],
        "roles": ROLES | ({"Existing labels": labels | {"rater": "Who gave the label"}} if labels else {}),
        "orders": ORDERS,
        "types": TYPES,
        "marks": MARKS,
        "repeated_ids": REPEATED_IDS,
        "encodings": encodings.choices(result.mapping.encoding),
        "encoding_used": result.encoding and encodings.name_of(result.encoding),
    }
    fragment = "#form" if request.headers.get("HX-Request") else ""
    return render(request, f"documents/column_mapping.html{fragment}", context)


def _column(result: mappings.ImportPreview, name: str, role: str) -> dict[str, Any]:
    cells = (row.cells.get(name, "")[:200] for row in result.preview.rows if isinstance(row, Row))
    profile, roles = result.preview.profile, result.mapping
    typed = profile.types.get(name)
    dated = typed if typed and typed.type == "date" else profile.date_orders.get(name)
    is_open = bool(typed and typed.doubt) or (name in profile.date_orders and bool(profile.date_orders[name].problem))
    return {
        "name": name,
        "role": role,
        "samples": list(dict.fromkeys(filter(None, cells)))[:SAMPLES],
        "given": {setting: getattr(roles, key).get(name) for setting, key in SETTINGS.items()},
        "is_open": is_open,
        "found_type": typed and TYPES[typed.type],
        "found_order": dated and ORDERS.get(dated.order or ""),
        "found_mark": typed and typed.type == "number" and MARKS[typed.mark],
        "needs_order": bool(dated and (dated.order or is_open)) or name in roles.date_orders,
    }


def _roles_by_column(mapping: ColumnMapping) -> dict[str, str]:
    chosen = {column: f"{LABEL}{key}" for column, key in mapping.labels.items()}
    for role, value in vars(mapping).items():
        for column in () if role not in COLUMN_ROLES else value if isinstance(value, tuple) else [value]:
            chosen.setdefault(column, role)
    return chosen


def _with_likely_labels(
    member: Member, upload: Upload, result: mappings.ImportPreview, questions: dict[str, str]
) -> mappings.ImportPreview:
    """Propose an unused column as labels if it is named after a question."""
    keys = {spelling.casefold(): key for key, name in questions.items() for spelling in (name, key)}
    roles = result.mapping
    labels = {name: keys[name.casefold()] for name in (*roles.metadata, *roles.ignored) if name.casefold() in keys}
    if not labels or roles.of_patients:
        return result
    return uploads.try_mapping(member, upload, {"labels": labels})


def _as_posted(member: Member, upload: Upload, sent: QueryDict) -> tuple[mappings.ImportPreview, dict[str, str]]:
    source = {name: sent.get(name, "") for name in ("sheet", "encoding")}
    if any(sent.get(f"shown_{name}", "") != value for name, value in source.items()):
        # Another sheet or encoding may have other columns, so propose again.
        proposed = uploads.try_mapping(member, upload, source)
        return proposed, _roles_by_column(proposed.mapping)
    names = mappings.columns_of_upload(upload, mappings.parse_mapping(member, source))
    chosen = {name: str(sent.get(f"role-{number}", "metadata")) for number, name in enumerate(names)}
    by_role: dict[str, list[str]] = defaultdict(list)
    for name, role in chosen.items():
        by_role[role].append(name)
    mapping: dict[str, Any] = {**source, "labels": {}, **{box: box in sent for box in ("of_patients", "add_options")}}
    problems = []
    for role, theirs in by_role.items():
        if role.startswith(LABEL):
            mapping["labels"] |= dict.fromkeys(theirs, role.removeprefix(LABEL))
        elif role not in COLUMN_ROLES:
            raise UserError("Choose each column's role from its list.")
        elif isinstance(getattr(ColumnMapping(), role), tuple):
            # An earlier mapping may list them in another order than the table's, and the preview showed that one.
            shown = sent.getlist(f"shown_{role}")
            mapping[role] = shown if sorted(shown) == sorted(theirs) else theirs
        else:
            mapping[role] = theirs[0]
            problems += [f"“{theirs[0]}” and “{other}” have the same role. Change one." for other in theirs[1:]]
    for setting, key in SETTINGS.items():
        given = {name: sent.get(f"{setting}-{number}") for number, name in enumerate(names)}
        mapping[key] = {name: value for name, value in given.items() if value and chosen[name] in TYPED_ROLES}
    mapping["repeated_ids"] = sent.get("repeated_ids", "")
    result = uploads.try_mapping(member, upload, mapping)
    return replace(result, problems=problems + result.problems), chosen
