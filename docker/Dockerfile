FROM python:3.11-slim-bookworm AS build

# For `strip`. Debian withdraws old versions, so a pin would break the build.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install --yes --no-install-recommends binutils && rm -rf /var/lib/apt/lists/*

ENV PATH=/opt/chartsift/venv/bin:$PATH \
    PIP_NO_CACHE_DIR=1 \
    PYTHONDONTWRITEBYTECODE=1 \
    CHARTSIFT_CACHE=/opt/chartsift/programs \
    HF_HOME=/opt/chartsift/models
WORKDIR /source

COPY requirements requirements
RUN python -m venv /opt/chartsift/venv && pip install --no-compile --requirement requirements/run.txt

ARG GPU=no
RUN if [ "$GPU" = yes ]; then \
        pip install --constraint requirements/test.txt --requirement requirements/torch.txt transformers \
        && pip uninstall --yes onnxruntime \
        && pip install "$(sed -n 's/^onnxruntime==/onnxruntime-gpu[cuda,cudnn]==/p' requirements/run.txt)"; \
    fi

COPY pyproject.toml README.md LICENSE ./
COPY platform platform
COPY apps apps
COPY templates templates
RUN pip install --no-deps .

# MODELS=yes adds the pretrained networks.
ARG MODELS=no
RUN mkdir "$HF_HOME" && chartsift download tesseract && if [ "$MODELS" = yes ]; then chartsift download models; fi

COPY docker/trim.py ./
RUN if [ "$GPU" != yes ]; then python trim.py --yes; fi


FROM python:3.11-slim-bookworm

RUN groupadd --gid 10001 chartsift \
    && useradd --no-log-init --uid 10001 --gid 10001 --home-dir /tmp chartsift \
    && install --directory --owner 10001 --group 10001 --mode 700 /data
COPY --from=build /opt/chartsift/programs /opt/chartsift/programs
COPY --from=build --chown=10001:10001 /opt/chartsift/models /opt/chartsift/models
COPY --from=build /opt/chartsift/venv /opt/chartsift/venv

ENV PATH=/opt/chartsift/venv/bin:$PATH \
    CHARTSIFT_CACHE=/opt/chartsift/programs \
    CHARTSIFT_DATA=/data \
    HF_HOME=/opt/chartsift/models \
    HF_HUB_DISABLE_XET=1

# The smoke test compiles bytecode for the modules in use. Its compiled networks suit only the builder's processor.
COPY docker/smoke_test.py /opt/chartsift/
RUN python /opt/chartsift/smoke_test.py \
    && rm -r /opt/chartsift/programs/networks \
    && install --directory --owner 10001 --group 10001 /opt/chartsift/programs/networks

USER 10001:10001
EXPOSE 8000
CMD ["chartsift", "up", "--no-workers", "--host", "0.0.0.0", "--port", "8000"]
