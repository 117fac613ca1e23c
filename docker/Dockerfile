# From the repository's root:
#   docker build --file docker/Dockerfile --target cpu --tag parafold:cpu .
#   docker build --file docker/Dockerfile --target gpu --tag parafold:gpu .
ARG BASE=debian:12-slim

FROM ${BASE} AS system
COPY docker/install.sh /usr/local/share/parafold/install.sh
RUN sh /usr/local/share/parafold/install.sh system \
    && useradd --create-home --uid 1000 parafold \
    && install --directory --owner parafold /data
# USER gives a name to whatever user `docker run --user` chooses.
ENV PATH=/opt/parafold/bin:$PATH LANG=C.UTF-8 USER=parafold
WORKDIR /data
ENTRYPOINT ["parafold"]
CMD ["--help"]

FROM system AS cpu-build
WORKDIR /source
COPY . .
RUN sh docker/install.sh cpu

FROM system AS cpu
COPY --from=cpu-build /opt/parafold /opt/parafold
USER 1000

FROM system AS gpu-build
WORKDIR /source
COPY . .
RUN sh docker/install.sh gpu

FROM system AS gpu
COPY --from=gpu-build /opt/parafold /opt/parafold
ENV PARAFOLD_KERNELS=/opt/parafold/kernels NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 1000
