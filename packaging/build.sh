#!/usr/bin/env bash
# usage: build.sh ARCHITECTURE BUILD_FOLDER [SYSROOT]
# Makes Debian packages in build/packages from what has been built in BUILD_FOLDER. The manual pages
# come from the programs in build/bin, which this machine can run.
set -euo pipefail

architecture=$1
NNMUX_BUILD=$(realpath "$2")
sysroot=${3:-}
root=$(realpath "$(dirname "$0")/..")
out=$root/build/packages
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022

mkdir -p "$work/source" "$out"
cd "$work/source"
cp -r "$root/packaging/debian" .
cp "$root/CHANGELOG.md" .
python3 "$root/packaging/manuals.py" "$root/build/bin" .
cat >debian/changelog <<END
nnmux ($("$root/build/bin/nnmuxd" --version | cut -d' ' -f2)-1) unstable; urgency=medium

  * changelog.gz lists the changes.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -R ${SOURCE_DATE_EPOCH:+-d "@$SOURCE_DATE_EPOCH"})
END

export NNMUX_BUILD NNMUX_SYSROOT=$sysroot DEB_BUILD_OPTIONS=noautodbgsym
dpkg-buildpackage --build=binary --host-arch "$architecture" --no-check-builddeps --no-pre-clean \
  --no-sign >"$work/log" 2>&1 || {
  cat "$work/log" >&2
  exit 1
}
rm -f "$out"/*_"$architecture".deb
mv "$work"/*.deb "$out"
ls "$out"/*_"$architecture".deb
