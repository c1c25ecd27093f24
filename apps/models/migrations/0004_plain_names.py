from django.db import migrations, models

MODELS = {"Forecast": "DeepPrediction", "Posted": "ExternalPrediction", "Suspect": "LabelError"}
FIELDS = [
    ("learningsettings", "surveys", "corpus_statistics"),
    ("questionmodel", "standing_in", "substitute"),
    ("questionmodel", "study_error", "evaluation_error"),
    ("questionmodel", "suspects_among", "checked_answers"),
    ("version", "audit_digest", "sample_digest"),
    ("training", "lessons", "snapshot"),
    ("training", "blend", "ensemble_weights"),
    ("training", "forecast_error", "prediction_error"),
    ("training", "trials", "challenges"),
    ("training", "tried_on", "challenged_on"),
    ("training", "contests", "challenge_results"),
]


def without_reverse_name(model, field, to, **options):
    return migrations.AlterField(model, field, models.ForeignKey(to, models.CASCADE, related_name="+", **options))


class Migration(migrations.Migration):
    dependencies = [("models", "0003_repeat_tests_after_erasure")]

    operations = [
        *(migrations.RenameModel(old, new) for old, new in MODELS.items()),
        *(migrations.RenameField(*field) for field in FIELDS),
        without_reverse_name("deepprediction", "training", "models.training", db_index=False),
        without_reverse_name("externalprediction", "version", "models.version", db_index=False),
        without_reverse_name("labelerror", "model", "models.questionmodel"),
    ]
