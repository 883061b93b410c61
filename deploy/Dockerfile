# From the repository's root: docker build -f deploy/Dockerfile -t roach-swarm .
FROM python:3.14-slim-trixie AS build
# PyTorch's index of CPU builds. Without it pip takes the CUDA build, which is several GB larger.
ARG TORCH_INDEX_URL=""
# "loadtest" adds Locust.
ARG EXTRAS=""
ENV PATH=/opt/venv/bin:$PATH HF_HOME=/opt/models PIP_NO_CACHE_DIR=1
WORKDIR /src
RUN python -m venv /opt/venv
COPY constraints.txt ./
RUN pip install --no-deps --constraint constraints.txt ${TORCH_INDEX_URL:+--index-url "$TORCH_INDEX_URL"} torch
COPY pyproject.toml README.md ./
COPY swarm swarm
COPY mcp_server mcp_server
COPY schema schema
COPY loadtest loadtest
RUN pip install --constraint constraints.txt ".${EXTRAS:+[$EXTRAS]}"
# The analyst's embedding model, so that a pod needs neither the internet nor a writable disk.
RUN python -c "from swarm.analyst import embeddings; embeddings.download()" && chmod -R a+rX "$HF_HOME"

FROM python:3.14-slim-trixie
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp swarm
COPY --from=build /opt/venv /opt/venv
COPY --from=build /opt/models /opt/models
COPY --from=build /src/loadtest/langgraph.json /opt/loadtest/langgraph.json
ENV PATH=/opt/venv/bin:$PATH HF_HOME=/opt/models HOME=/tmp PYTHONUNBUFFERED=1
# `swarm worker` and `swarm serve` read the langgraph.json in this folder, if there is one.
WORKDIR /app
USER 10001:10001
CMD ["swarm", "--help"]
