#!/bin/sh
# Compiles the programs for both byte orders. With --check, only compares the result with what is here.
# Needs Debian's clang-14, llvm-14 and libbpf-dev: another compiler gives other bytes.
set -eu
cd "$(dirname "$0")"
out=$(mktemp -d)
trap 'rm -r "$out"' EXIT

# With -mcpu=v3, clang spills 32-bit registers to the stack, which Linux 6.1 may refuse.
# bpf2go writes paths relative to its output into the objects, so the sources go there too.
cp ./*.c ./*.h "$out"
go build -o "$out/bpf2go" github.com/cilium/ebpf/cmd/bpf2go
compile() {
	(cd "$out" && ./bpf2go -go-package bpf -tags linux -cc clang-14 -strip llvm-strip-14 "$@" -- \
		-mcpu=v2 -Wall -Werror -idirafter "/usr/include/$(clang-14 -print-multiarch)")
}
compile -type step -type counter -type head -type order Steer steer.c
compile -no-global-types Owner owner.c
compile -no-global-types Gate gate.c
compile -no-global-types Stub stub.c

for file in "$out"/*_bpfe[lb].*; do
	if [ "${1-}" != --check ]; then
		cp "$file" .
	elif ! cmp -s "$file" "${file##*/}"; then
		echo "${file##*/} does not match its source; run go generate ./tun/..." >&2
		exit 1
	fi
done
