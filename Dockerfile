ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
# pip compiles the bytecode, which a read-only filesystem could not keep later. kubernetes.aio is large, and unused.
RUN python -m venv --without-pip /opt/bayplan \
    && PIP_CONSTRAINT=/source/constraints.txt python -m pip --python /opt/bayplan/bin/python install \
        --no-cache-dir --only-binary :all: ".[dra,postgres]" \
    && rm -r /opt/bayplan/lib/python*/site-packages/kubernetes/aio

FROM ${BASE}
COPY --from=build /opt/bayplan /opt/bayplan
# The base has no bytecode for the standard library.
RUN python -m compileall -q -x '/(test|tests|site-packages|lib2to3|idlelib)/' \
    "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
ENV PATH=/opt/bayplan/bin:$PATH HOME=/nonexistent OPENBLAS_NUM_THREADS=1
USER 65532:65532
ENTRYPOINT ["bayplan"]
