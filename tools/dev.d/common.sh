#!/usr/bin/env bash
# What tools/dev and the commands in this folder share. They source it.
# shellcheck disable=SC2034

# PACKAGE[|ALTERNATIVE][:PROGRAM]. A program on the PATH serves, wherever it came from.
build_needs=(g++:g++ cmake:cmake ninja-build:ninja pkg-config:pkg-config ca-certificates curl:curl libcli11-dev
    libcpp-httplib-dev 'libcurl4-openssl-dev|libcurl4-gnutls-dev' libedit-dev libfmt-dev libmd4c-dev libpcre2-dev
    libsentencepiece-dev libssl-dev libutf8proc-dev nlohmann-json3-dev
    libjs-highlight.js libjs-katex libjs-marked node-dompurify)
test_needs=(catch2 libbenchmark-dev libeigen3-dev libsimde-dev locales openssl:openssl python3:python3 python3-dev
    python3-venv qemu-user:qemu-x86_64)

say() { printf 'tools/dev: %s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null; }

is_installed() {
    local package packages
    if [[ $1 == *:* ]] && has "${1#*:}"; then return 0; fi
    IFS='|' read -ra packages <<<"${1%:*}"
    for package in "${packages[@]}"; do
        if [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) =~ (^| )installed ]]; then return 0; fi
    done
    return 1
}

install_missing() {
    local need missing=() as_root=()
    if ! has apt-get; then return 0; fi # Elsewhere, CMake names what is missing.
    for need in "$@"; do
        is_installed "$need" || missing+=("${need%%[|:]*}")
    done
    if ((${#missing[@]} == 0)); then return 0; fi
    if (($(id -u) != 0)); then
        if ! has sudo; then
            say "there is no sudo; as root, run: apt-get update && apt-get install ${missing[*]}"
            exit 1
        fi
        as_root=(sudo)
    fi
    say "installing with apt-get: ${missing[*]}"
    # One broken third-party source fails the update, and need not stop the installation.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# One job for each processor, as far as each can have 1.5 GiB.
job_count() {
    local bytes limit=max jobs
    bytes=$(($(sed -n 's/^MemAvailable: *\([0-9]*\).*/\1/p' /proc/meminfo) * 1024))
    if [[ -r /sys/fs/cgroup/memory.max ]]; then limit=$(</sys/fs/cgroup/memory.max); fi
    if [[ $limit != max ]] && ((limit < bytes)); then bytes=$limit; fi
    jobs=$((bytes / (1536 << 20)))
    if ((jobs > $(nproc))); then jobs=$(nproc); fi
    echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$((jobs > 0 ? jobs : 1))}"
}

# Prints the path of an nvcc 12 or later, if there is one. NVIDIA's packages do not put theirs on the PATH.
usable_nvcc() {
    local nvcc
    for nvcc in ${CUDACXX:-${CUDA_PATH:+$CUDA_PATH/bin/nvcc} nvcc /usr/local/cuda/bin/nvcc /opt/cuda/bin/nvcc}; do
        if [[ $("$nvcc" --version 2>/dev/null) =~ release\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 12)); then
            command -v "$nvcc"
            return
        fi
    done
}

# make_venv FOLDER PACKAGE...: neither system packages these, and pinned versions give everyone the same verdict.
make_venv() {
    if [[ $(cat "$1/installed" 2>/dev/null) == "${*:2}" ]]; then return 0; fi
    say "installing with pip, into $1: ${*:2}"
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check "${@:2}"
    echo "${*:2}" >"$1/installed"
}
