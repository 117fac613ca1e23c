#!/bin/sh
# usage: install.sh system|cpu|gpu
# The steps that the Dockerfile and the Apptainer definition share. cpu and gpu follow system, in the source's folder.
# Debian 12 has Python 3.11, for which constraints.txt is made.
set -eu

install_packages() {
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "$@"
    apt-get clean
    rm -rf /var/lib/apt/lists/*
}

install_parafold() {
    python3 -m venv /opt/parafold
    /opt/parafold/bin/pip install --no-cache-dir --constraint constraints.txt ".[$1]"
}

case $1 in
system)  # gcc builds the search's prefilter for the processor that it meets
    install_packages ca-certificates gcc hhsuite libc6-dev mmseqs2 python3 python3-venv
    ;;
cpu)
    install_parafold relax
    ;;
gpu)
    install_packages g++
    install_parafold relax,cuda13
    JAX_PLATFORMS=cpu /opt/parafold/bin/parafold build-kernels --arch 80,90a --output_dir /opt/parafold/kernels
    ;;
*)
    echo "The target is cpu or gpu, not '$1'." >&2
    exit 2
    ;;
esac
