# The image of the Helm chart. Build it from the top of the checkout:
#   docker build -f deploy/Dockerfile -t REGISTRY/stepscope:0.1.0 .
FROM debian:12 AS build
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/
WORKDIR /source
COPY . .
RUN sh scripts/system-packages.sh make && make wheel

FROM python:3.12-slim
RUN --mount=from=build,source=/source/dist,target=/wheels \
    apt-get update && apt-get install --yes --no-install-recommends graphviz && \
    rm -rf /var/lib/apt/lists/* && \
    pip install --no-cache-dir "$(echo /wheels/*manylinux*.whl)[gcs,s3,parquet]" && \
    pip install --no-cache-dir --no-compile --no-deps --target /sdk /wheels/*-any.whl
USER 65532:65532
ENTRYPOINT ["stepscope"]
