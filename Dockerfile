# docker build --target light -t coterie .    for Ollama or a hosted model
# docker build --target full -t coterie .     with local models, training, OCR and audio
FROM python:3.12-slim-bookworm AS build-light
RUN python -m venv /opt/coterie
COPY pyproject.toml README.md LICENSE /source/
COPY bot /source/bot
COPY commands /source/commands
COPY config /source/config
COPY engine /source/engine
RUN /opt/coterie/bin/pip install --no-cache-dir /source

FROM build-light AS build-full
RUN apt-get update && apt-get install -y --no-install-recommends g++ make
# Not for the builder's own processor, since the image may run on another. On x86 it then needs AVX2.
ARG CMAKE_ARGS="-DGGML_NATIVE=OFF -DLLAVA_BUILD=OFF"
RUN CMAKE_ARGS="-DCMAKE_PROJECT_llama.cpp_INCLUDE=/source/bot/cli/install/llama.cmake $CMAKE_ARGS" \
    /opt/coterie/bin/pip install --no-cache-dir "/source[llama,torch,ocr,audio]"

FROM python:3.12-slim-bookworm AS base
RUN useradd --system --uid 10001 --home-dir /data coterie && install -d -o coterie -m 700 /data
ENV PATH=/opt/coterie/bin:$PATH COTERIE_HOME=/data/home COTERIE_CACHE=/data/cache
VOLUME /data
WORKDIR /data
# The first start may have a model to download.
HEALTHCHECK --interval=60s --timeout=20s --start-period=10m CMD ["coterie", "health"]
ENTRYPOINT ["coterie"]
CMD ["run"]

FROM base AS full
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 libgl1 libglib2.0-0 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-full /opt/coterie /opt/coterie
USER 10001

FROM base AS light
COPY --from=build-light /opt/coterie /opt/coterie
USER 10001
