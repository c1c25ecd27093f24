from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.parsers import JSONParser, MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response

from chartsift.apps.models.api.serializers import ModelVersionSerializer
from chartsift.apps.models.api.views import ModelView
from chartsift.apps.models.deep import allowed_encoders, trainings
from chartsift.apps.models.models import Training
from chartsift.apps.models.reports import get_report
from chartsift.apps.models.training_status import TrainingStatus, training_statuses
from chartsift.ml.neural.settings import Epoch
from chartsift.ml.neural.word_vectors.options import SWITCHES
from chartsift.ml.registry import DEEP_NAMES, deep_installed
from chartsift.web.serializers import serializer_for


class NewTrainingSerializer(serializers.Serializer[Any]):
    architecture = serializers.ChoiceField(DEEP_NAMES)
    encoder = serializers.CharField(max_length=500, required=False, allow_blank=True, help_text="For the transformer.")
    vectors = serializers.FileField(required=False, help_text="For the others: word2vec, fastText .vec or GloVe.")
    korean_vectors = serializers.FileField(required=False)
    words = serializers.ChoiceField(list(SWITCHES["words"]), required=False)
    korean = serializers.ChoiceField(list(SWITCHES["korean"]), required=False)
    cleaning = serializers.ChoiceField(list(SWITCHES["cleaning"]), required=False)
    seed = serializers.IntegerField(required=False)
    epochs = serializers.IntegerField(required=False)
    batch_size = serializers.IntegerField(required=False)
    learning_rate = serializers.FloatField(required=False)


class TrainingProgressSerializer(serializers.Serializer[Any]):
    share = serializers.FloatField()
    seconds_left = serializers.FloatField(
        allow_null=True, help_text="An upper bound: early stopping may end it sooner."
    )
    loss = serializers.FloatField(allow_null=True)
    epochs = serializer_for(Epoch)(many=True)
    device = serializers.CharField()


class ChallengerTestSerializer(serializers.Serializer[Any]):
    version = serializers.IntegerField()
    is_joined = serializers.BooleanField()
    rival = serializers.IntegerField(help_text="The version that it had to beat.")
    items = serializers.IntegerField()
    deep_errors = serializers.IntegerField()
    rival_errors = serializers.IntegerField()
    only_deep = serializers.IntegerField(help_text="Patients on whom it did better.")
    only_rival = serializers.IntegerField()
    p = serializers.FloatField()
    risk = serializers.FloatField(help_text="It wins if `p` is at most this.")


class TrainingSerializer(serializers.Serializer[TrainingStatus]):
    number = serializers.IntegerField(source="training.number")
    architecture = serializers.CharField(source="training.architecture")
    settings = serializers.DictField(source="training.settings")
    is_automatic = serializers.BooleanField(source="training.is_automatic")
    created_at = serializers.DateTimeField(source="training.created_at")
    state = serializers.CharField(source="training.state", help_text="waiting, running, trained, failed or cancelled.")
    answers = serializers.IntegerField(source="training.answers")
    progress = TrainingProgressSerializer()
    versions = ModelVersionSerializer(many=True, help_text="The network alone, and its ensemble with the default.")
    contests = ChallengerTestSerializer(many=True, source="training.challenge_results")
    suggests = serializers.BooleanField()
    verdict = serializers.CharField()


class DeepOptionsSerializer(serializers.Serializer[Any]):
    architectures = serializers.ListField(child=serializers.CharField())
    encoders = serializers.ListField(child=serializers.CharField())
    takes_any_hub_name = serializers.BooleanField()
    is_installed = serializers.BooleanField(help_text="On the web server. Only a train worker needs the extra.")
    is_worth_trying = serializers.BooleanField()


class DeepModelView(ModelView):
    serializer_class = DeepOptionsSerializer

    def get(self, request: Request, key: str) -> Response:
        """What may be trained for this question."""
        report = get_report(self.member, key)
        offer = {
            "architectures": trainings.architectures_for(report.scope),
            "encoders": allowed_encoders.listed(),
            "takes_any_hub_name": allowed_encoders.takes_any_name(),
            "is_installed": deep_installed(),
            "is_worth_trying": report.offers_deep,
        }
        return self.respond(offer)

    def delete(self, request: Request, key: str) -> Response:
        """Withdraw the deep model, and whatever it accepted."""
        trainings.withdraw_deep(self.member, key)
        return Response(status=204)


class TrainingView(ModelView):
    serializer_class = TrainingSerializer

    def respond_with_status(self, key: str, training: Training, status: int = 200) -> Response:
        return self.respond(TrainingStatus(get_report(self.member, key), training), status=status)


class TrainingListView(TrainingView):
    parser_classes = (JSONParser, MultiPartParser)

    @extend_schema(responses=TrainingSerializer(many=True))
    def get(self, request: Request, key: str) -> Response:
        """Newest first."""
        return self.respond(training_statuses(get_report(self.member, key)), many=True)

    @extend_schema(request=NewTrainingSerializer, responses={201: TrainingSerializer})
    def post(self, request: Request, key: str) -> Response:
        """Train a deep model. It suggests once it has won on the evaluation sample."""
        training = trainings.start_training(self.member, key, **self.validated_body(NewTrainingSerializer))
        return self.respond_with_status(key, training, 201)


class TrainingDetailView(TrainingView):
    def get(self, request: Request, key: str, number: int) -> Response:
        """A deep training's progress and result."""
        return self.respond_with_status(key, trainings.get_training(self.member, key, number))


class CancelTrainingView(TrainingView):
    @extend_schema(request=None)
    def post(self, request: Request, key: str, number: int) -> Response:
        """Stop a training. The newest can be resumed later."""
        return self.respond_with_status(key, trainings.cancel_training(self.member, key, number))


class ResumeTrainingView(TrainingView):
    @extend_schema(request=None)
    def post(self, request: Request, key: str, number: int) -> Response:
        """Resume from the last checkpoint of a training that failed or was cancelled."""
        return self.respond_with_status(key, trainings.resume_training(self.member, key, number))
