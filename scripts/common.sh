# What the scripts share. Sourcing it moves to the project's root. All that is fetched, but for
# Debian's own packages, goes under build/.
set -euo pipefail
cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.."

libraries=(libyaml-dev libprotobuf-c-dev libxxhash-dev uthash-dev check)

heading() { printf '\n== %s (%d s)\n' "$*" "$SECONDS"; }

is_riscv() { [[ $(uname -m) == riscv64 ]]; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# need PACKAGE...: installs those of Debian's packages that are missing.
need() {
    local package missing=()
    for package; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    heading "Installing ${missing[*]}"
    as_root apt-get update -qq || true # one unreachable source need not stop the rest
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qqy --no-install-recommends "${missing[@]}" >/dev/null
}

# [suite=NAME] unpack FOLDER ARCHITECTURE PACKAGES [PATH...]: unpacks packages of Debian 13, or of
# that suite, or some paths of them.
unpack() {
    [[ ! -e $1 ]] || return 0
    local paths=("${@:4}")
    ((${#paths[@]})) || paths=(usr)
    need mmdebstrap debian-archive-keyring
    heading "Unpacking $3 into $1"
    rm -rf "$1.part"
    mkdir -p "$1.part"
    # Without --ignore-zeros, tar may close the pipe while the archive's padding is being written.
    as_root mmdebstrap --quiet --variant=extract --skip=check/qemu --architectures="$2" --include="$3" \
        --aptopt='Acquire::Retries "5"' "${suite:-trixie}" - |
        tar -x --ignore-zeros --wildcards -C "$1.part" "${paths[@]/#/./}"
    ln -s usr/lib "$1.part/lib"
    mv "$1.part" "$1"
}

# use_python [FOLDER REQUIREMENTS]: puts an environment with those packages first on the path. On
# RISC-V it also sees Debian's, which stand in for those that have no wheel.
use_python() {
    local folder=${1:-build/venv} requirements=${2:-scripts/requirements.txt} options=()
    if is_riscv; then
        need python3-{numpy,onnx,onnxruntime,yaml}
        options=(--system-site-packages)
    fi
    if ! cmp -s "$requirements" "$folder/requirements.txt"; then
        need python3-venv ca-certificates
        heading "Installing Python packages into $folder"
        [[ -x $folder/bin/pip ]] || /usr/bin/python3 -m venv "${options[@]}" "$folder"
        "$folder/bin/pip" install -q --no-compile -r "$requirements"
        cp "$requirements" "$folder"
    fi
    PATH=$PWD/$folder/bin:$PATH
}

need_host_tools() {
    need gcc libc6-dev cmake ninja-build protobuf-c-compiler libonnx-dev "${libraries[@]}"
}

# The meter is a plugin for Debian 12's QEMU, and Debian 13's takes no plugins. There the older one
# is unpacked, with the one library of its own that Debian 13 lacks.
need_qemu_7() {
    if grep -q '^12' /etc/debian_version; then
        need qemu-user
    elif [[ ! -x build/qemu-7/qemu-riscv64 ]]; then
        need patchelf libglib2.0-0t64 libgnutls30t64 libnuma1 liburing2
        suite=bookworm unpack build/qemu-7 "$(dpkg --print-architecture)" qemu-user \
            usr/bin/qemu-riscv64 'usr/lib/*/libcapstone.*'
        patchelf --set-rpath "\$ORIGIN/lib/$(gcc -print-multiarch)" \
            --output build/qemu-7/qemu-riscv64 build/qemu-7/usr/bin/qemu-riscv64
    fi
}

need_cross_tools() {
    if is_riscv; then
        echo "This needs an emulator, and so another machine. Here build/host is the RISC-V build." >&2
        exit 2
    fi
    need_host_tools
    need gcc-riscv64-linux-gnu libc6-dev-riscv64-cross
    need_qemu_7
    unpack build/sysroot riscv64 "libc6-dev libgcc-14-dev ${libraries[*]}"
    if grep -qw fma /proc/cpuinfo && [[ ! -f build/qemu_fma.so ]]; then
        gcc -O2 -mfma -shared -fPIC bench/meter/host/fmaf.c -o build/qemu_fma.so
    fi
}

# oneDNN's wheel is a SYCL build. A CPU build's headers differ from its own in these four settings.
configure_onednn_for_cpu() {
    sed -i -E -e 's/^(#define DNNL_CPU_(THREADING_)?RUNTIME) .*/\1 DNNL_RUNTIME_SEQ/' \
        -e 's/^(#define DNNL_GPU_RUNTIME) .*/\1 DNNL_RUNTIME_NONE/' -e '/^#define DNNL_WITH_SYCL/d' "$1"
}

# Puts frameworks' headers in build/headers. A failure leaves out only what needs them: the library
# for oneDNN, or two tests of the provider for ONNX Runtime.
fetch_headers() {
    local part=build/headers.part
    mkdir -p build/headers
    if [[ ! -f build/headers/dnnl.hpp ]]; then
        need python3-pip ca-certificates
        heading "Fetching oneDNN's headers"
        /usr/bin/python3 -m pip download -q --no-deps --platform manylinux_2_28_x86_64 -d $part \
            onednn-devel==2026.1.0 && /usr/bin/python3 -m zipfile -e $part/*.whl $part &&
            configure_onednn_for_cpu $part/*.data/data/include/oneapi/dnnl/dnnl_config.h &&
            cp -r $part/*.data/data/include/* build/headers || echo "Going on without them" >&2
        rm -rf $part
    fi
    if [[ ! -d build/headers/onnxruntime ]] && command -v micromamba >/dev/null; then
        heading "Fetching ONNX Runtime's headers"
        micromamba create -qy -p "$PWD/$part" --no-deps -c conda-forge 'onnxruntime-cpp=1.24.2=*cpu' &&
            mv $part/include/onnxruntime/core/session build/headers/onnxruntime ||
            echo "Going on without them" >&2
        rm -rf $part
    fi
}

need_qemu_10() {
    unpack build/qemu-10 "$(dpkg --print-architecture)" qemu-user usr/bin/qemu-riscv64
}

# build PRESET TARGET...
build() {
    if [[ $1 == *rv64 ]]; then need_cross_tools; else need_host_tools; fi
    heading "Building build/$1"
    [[ -f build/$1/build.ninja ]] || cmake --preset "$1" --log-level=WARNING >/dev/null
    ninja -C "build/$1" "${@:2}" $([[ -t 1 ]] || echo --quiet)
}

# Makes build/riscv-python/usr/bin/python3: Debian 13's Python for riscv64, with its PyTorch and our
# package. On a RISC-V machine that is a virtual environment, and elsewhere a sysroot.
build_riscv_python() {
    local root=build/riscv-python packages=(python3-{torch,cffi,onnx,onnxruntime,pytest} libopenblas0-serial)
    if is_riscv; then
        need_host_tools
        need "${packages[@]}" python3-{scikit-build-core,venv}
        /usr/bin/python3 -m venv --system-site-packages $root/usr
        heading "Building the package"
        $root/usr/bin/pip install -q --no-build-isolation -C build-dir=build/wheel .
        return
    fi
    need_cross_tools
    unpack $root riscv64 "${packages[*]} libyaml-0-2 libprotobuf-c1"
    # Installing would have made these links.
    ln -sfr $root/usr/lib/riscv64-linux-gnu/{openblas-serial/lib*.so.?,}
    use_python
    heading "Building the package for riscv64"
    CMAKE_TOOLCHAIN_FILE=$PWD/cmake/riscv64.cmake pip install -q --no-deps --upgrade \
        --target $root/usr/lib/python3/dist-packages --config-settings build-dir=build/wheel-rv64 .
}

# run_ctest PRESET [OPTION...]
run_ctest() { ctest --test-dir "build/$1" -j "$(nproc)" --output-on-failure --no-tests=error "${@:2}"; }

# run_pytest PRESET [RUNNER [OPTION...]]: the tests of the program and the examples, as a user starts them.
run_pytest() {
    use_python
    need graphviz
    BUILD=build/$1 RUNNER=${2:-} pytest tests/program "${@:3}"
}

# usage ARGUMENT...: prints the comment at the top of the script, and ends it.
usage() {
    sed -n '2,/^[^#]/s/^# //p' "scripts/${0##*/}"
    [[ $1 == -h || $1 == --help ]] && exit 0 || exit 2
}
