# It runs as any uid, with a read-only home and root. See "Run in a container" in docs/guides/deployment.md.
FROM python:3.11-slim-bookworm AS build
RUN pip install --no-cache-dir uv==0.14.0
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
WORKDIR /source
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY config config
COPY sql sql
COPY ftran ftran
RUN uv venv --python python3 /opt/ftran \
 && uv pip install --python /opt/ftran/bin/python --constraint requirements.lock '.[s3]'

FROM python:3.11-slim-bookworm
RUN apt-get update \
 && apt-get install --yes --no-install-recommends gpg gpg-agent gpgconf tini \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/ftran /opt/ftran
# Whichever uid runs it makes its private folder in here.
RUN install -d -m 1777 /var/lib/ftran
ENV PATH=/opt/ftran/bin:$PATH FTRAN_HOME=/etc/ftran FTRAN_VAR=/var/lib/ftran/var TMPDIR=/var/lib/ftran
VOLUME /var/lib/ftran
WORKDIR /etc/ftran
USER 65532:65532
# gpg's agent leaves its parent, so something must reap it.
ENTRYPOINT ["tini", "--", "ftran"]
CMD ["daemon"]
