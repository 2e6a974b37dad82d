#!/usr/bin/env bash
# Runs Debian's 64-bit ARM Python, with ARM wheels, under qemu: tools/on_arm.sh -m pytest ...
# It needs Debian's qemu-user and mmdebstrap, and keeps what it downloads in build/arm.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$PWD/build/arm

if [ "$folder/ready" -ot setup.cfg ]; then
    rm -rf "$folder"
    mkdir -p "$folder"
    mmdebstrap --quiet --variant=extract --architectures=arm64 --skip=check/qemu \
        --include=python3.11,libstdc++6,libgomp1 bookworm "$folder/root"
    for_arm=(--only-binary=:all: --python-version=3.11)
    for glibc in 17 27 28 34; do for_arm+=("--platform=manylinux_2_${glibc}_aarch64"); done
    for_arm+=(--platform=manylinux2014_aarch64)
    python3 -m pip download --quiet "${for_arm[@]}" --dest "$folder/wheels" . pytest hypothesis
    python3 -m pip install --quiet "${for_arm[@]}" --no-deps --target "$folder/packages" \
        "$folder"/wheels/*.whl
    touch "$folder/ready"
fi

PYTHONHOME=$folder/root/usr PYTHONPATH=$PWD:$folder/packages NUMBA_CACHE_DIR=$folder/cache \
    exec qemu-aarch64 -L "$folder/root" -cpu neoverse-n1 "$folder/root/usr/bin/python3.11" "$@"
