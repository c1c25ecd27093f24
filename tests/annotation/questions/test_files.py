import pytest

from chartsift.apps.annotation.form import form_of
from chartsift.apps.annotation.models import Question
from chartsift.apps.annotation.questions import files
from chartsift.errors import UserError
from chartsift.parsers.questions import read_question_file
from testing.factories import add_document, answer, facts_of, subject_of

TYPED = """\
guidelines: |
  Lisez tout le compte rendu, même les pièces jointes.
Questions:
  - Name: Résultat
    Kind: Choice
    required: no
    options: [Yes, No, 007, 1.10, NA]
"""


def load(member, text, encoding="utf-8"):
    return files.load_file(member, read_question_file(text.encode(encoding)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_typed_file_keeps_its_options_as_they_were_written(manager, encoding):
    load(manager, TYPED.replace("\n", "\r\n"), encoding)
    form = form_of(manager.project_id)
    [question] = form.live()
    assert (question.name, question.is_required) == ("Résultat", False)
    assert [option.name for option in form.offered(question)] == ["Yes", "No", "007", "1.10", "NA"]


def test_every_template_survives_saving_and_loading_into_another_project(manager, outsider):
    load(manager, TYPED)
    for name in files.templates():
        assert files.add_template(manager, name)
    saved = files.write_file(manager)
    load(outsider, saved)
    assert files.write_file(outsider) == saved
    load(manager, saved)
    assert set(Question.objects.values_list("revision", flat=True)) == {1}


def test_loading_a_file_without_an_option_retires_it_and_keeps_its_answers(manager, project):
    load(manager, TYPED)
    document = add_document(project)
    answer(manager, document, résultat="007")
    load(manager, TYPED.replace("007, ", ""))
    assert facts_of(document) == {"résultat": ("one_person", ["007"])}
    assert "retired: true" in files.write_file(manager)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("questions:\n  - name: A\n   kind: text", "line 3"),
        ("questions:\n- name: A\n  kind: text\n  name: B", "appears twice"),
        ("questions:\n- name: A\n  kind: colour", "Question 1: kind"),
        ("questions:\n- {name: A, kind: text}\n- {name: a, kind: date}", "listed twice"),
        ("a: &a [x]\nquestions: [*a]", "alias"),
        ("[" * 5000, "nests too deeply"),
        ('{"Day": {"type": "date", "day_first": true}}', "order of dates"),
        ('[{"name": "A", "name": "B"}]', "appears twice"),
        ('[{"name": "A\\u0000"}]', "plain text"),
        ("name,kind\nA,text", "needs a list"),
        ("guideline: x\nquestions: [{name: A, kind: text}]", "guideline"),
    ],
)
def test_a_bad_file_names_its_fault_and_changes_nothing(manager, text, cause):
    with pytest.raises(UserError, match=cause):
        load(manager, text)
    assert not Question.objects.exists()


def test_the_json_form_of_the_extract_command_loads_too(manager):
    load(
        manager, '{\n\t"Size": {"type": "number", "unit": "mm"},\n\t"Grade": {"type": "choice", "options": [1.10, 2]}}'
    )
    form = form_of(manager.project_id)
    size, grade = form.live()
    assert (size.kind, size.unit, [option.name for option in form.offered(grade)]) == ("number", "mm", ["1.10", "2"])


def test_the_document_types_are_34_in_12_groups(manager):
    files.add_template(manager, "document-types")
    form = form_of(manager.project_id)
    paths = [[step.name for step in form.lineage(pk)] for pk in form.options]
    assert [sum(len(path) == depth for path in paths) for depth in (1, 2, 3)] == [2, 12, 34]
    assert ["Not clinically relevant", "Disability", "Worker's Comp"] in paths


def test_the_pneumonia_study_asks_only_where_the_findings_hold_a_stem(manager, project):
    files.add_template(manager, "pneumonia-study")
    clear = add_document(project, "HISTORY: r/o pneumonia\nFINDINGS: Clear lungs.")
    hazy = add_document(project, "FINDINGS: RLL에 GGO가 보임.")
    assert facts_of(clear) == {"pneumonia_study": ("rule", ["negative"])}
    assert subject_of(hazy).state == "waiting"


def test_the_example_in_the_docs_loads(manager, pytestconfig):
    example = (pytestconfig.rootpath / "docs/reference/questions.md").read_text().split("```yaml")[1].split("```")[0]
    assert load(manager, example) == 5
