#!/bin/sh
# Builds .deb and .rpm packages for amd64 and arm64 into dist/. It needs Linux, Go and git.
#
#     packaging/build.sh [VERSION]
#
# To build fewer, or elsewhere: ARCHITECTURES=amd64 FORMATS=deb DIST=/tmp/out packaging/build.sh
set -eu
cd "$(dirname "$0")/.."

# Run by version, so that its many dependencies stay out of go.mod.
nfpm=github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0

# The last tag, followed by the time and hash of any later commit, so that newer sorts higher.
version_from_git() {
	if git describe --tags --match 'v[0-9]*' --exact-match 2>/dev/null; then return; fi
	tag=$(git describe --tags --match 'v[0-9]*' --abbrev=0 2>/dev/null || echo 0.0.0)
	TZ=UTC git log -1 --date=format-local:%Y%m%d%H%M%S --format="$tag+git%cd.%h"
}

VERSION=${1:-$(version_from_git)}
VERSION=$(echo "${VERSION#v}" | tr - '~') # to dpkg and rpm, 1.0~rc1 comes before 1.0
case $VERSION in
[!0-9]* | *[!0-9A-Za-z.+~]* | '')
	echo "usage: $0 [VERSION], with a version such as 1.2.0 or 1.2.0-rc1" >&2
	exit 2
	;;
esac

STAGE=$(mktemp -d)
trap 'rm -rf "$STAGE"' EXIT
export VERSION STAGE CGO_ENABLED=0

build() {
	go build -trimpath -ldflags "-s -w -X main.packagedVersion=$VERSION" -o "$STAGE/sluice" ./cmd/sluice
}

GOBIN=$STAGE go install $nfpm
build
"$STAGE/sluice" man >"$STAGE/sluice.8"
gzip -9n "$STAGE/sluice.8"
for shell in bash fish zsh; do
	"$STAGE/sluice" completion $shell >"$STAGE/$shell"
done

mkdir -p "${DIST:=dist}"
for GOARCH in ${ARCHITECTURES:-amd64 arm64}; do
	export GOARCH
	build
	for format in ${FORMATS:-deb rpm}; do
		"$STAGE/nfpm" package --config packaging/nfpm.yaml --packager "$format" --target "$DIST"
	done
done
