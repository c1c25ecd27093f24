from django.db import migrations

ADDS_QUESTIONS = ("question.created", "questions.loaded", "questions.template_used", "questions.imported")


def restore_type_question(apps, schema_editor):
    """Saving the settings before the question existed chose None, since nothing else was on offer."""
    for settings in apps.get_model("mailroom", "MailSettings").objects.filter(type_question=""):
        events = apps.get_model("accounts", "AuditEvent").objects.filter(project=settings.pk).order_by("pk")
        saved = events.filter(action="mail_settings.changed").first()
        has_types = apps.get_model("annotation", "Question").objects.filter(project=settings.pk, key="type").exists()
        if saved and (not has_types or events.filter(action__in=ADDS_QUESTIONS, pk__gt=saved.pk).exists()):
            settings.type_question = "type"
            settings.save()


def compare_waiting_faxes_again(apps, schema_editor):
    """A changed digit could pass for a repeat, and an unreadable page for a blank one."""
    job, waiting = apps.get_model("jobs", "Job"), apps.get_model("mailroom", "Fax").objects.filter(state="waiting")
    waiting.update(repeats=None)
    unread = apps.get_model("mailroom", "Sheet").objects.filter(fax__in=waiting, page__trouble="failed")
    unread.update(guess="continues")
    job.objects.bulk_create(
        job(kind="mail.study", cluster="read", project_id=project_id, key=f"fax:{pk}", payload={"fax": pk})
        for pk, project_id in waiting.values_list("pk", "project")
    )


class Migration(migrations.Migration):
    dependencies = [
        ("mailroom", "0003_copies_and_dismissals"),
        ("accounts", "0003_request_counts"),
        ("annotation", "0003_mail_room"),
        ("jobs", "0002_outages"),
    ]

    operations = [
        migrations.RunPython(restore_type_question, migrations.RunPython.noop),
        migrations.RunPython(compare_waiting_faxes_again, migrations.RunPython.noop),
    ]
