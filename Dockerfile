# An image for Hugging Face Jobs: Harbor, and what a Job needs to unpack its toolkit (bash, tar, gzip, sha256sum, git).
# hfpipe itself is not in it: each run brings its own. With uv, a run that pins another release of Harbor installs that one.
#
#   docker build --platform linux/amd64 --build-arg HARBOR_VERSION=0.26.0 -t IMAGE - < Dockerfile
FROM python:3.12-slim

RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates git \
 && rm -rf /var/lib/apt/lists/*

# Give the manifest's execution.harbor_version, or else the commit and repository of its remote.harbor.source.
ARG HARBOR_VERSION=0.26.0
ARG HARBOR_REVISION
ARG HARBOR_REPOSITORY=harbor-framework/harbor
RUN release="==${HARBOR_VERSION}" \
 && if [ -n "${HARBOR_REVISION}" ]; then release=" @ git+https://github.com/${HARBOR_REPOSITORY}.git@${HARBOR_REVISION}"; fi \
 && pip install --no-cache-dir uv "harbor[hf-sandbox]${release}" \
 && command -v harbor
