#!/usr/bin/env bash
# usage: arm64_sysroot.sh PACKAGE...
# Unpacks the arm64 builds of the libraries (*-dev, *-headers) among the packages, from this
# machine's own apt sources, into the folder that arm64.cmake uses, and prints that folder. It
# installs nothing, and does nothing if the folder has the same packages already.
set -euo pipefail

sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/nnmux/arm64-sysroot
wanted=$(printf '%s\n' libc6-dev libstdc++6 "$@" | grep -xE '.*-(dev|headers)|libstdc\+\+6' |
  sort -u | paste -sd,)

mkdir -p "${sysroot%/*}"
exec 9>"$sysroot.lock"
flock 9

if [[ $(cat "$sysroot/packages" 2>/dev/null) != "$wanted" ]]; then
  # From these, dpkg-shlibdeps learns which package and version each library needs.
  # shellcheck disable=SC2016  # The hook's own shell expands them.
  keep_library_versions='mkdir "$1/DEBIAN" && for deb in "$1"/var/cache/apt/archives/*.deb; do
    for file in shlibs symbols; do dpkg-deb -I "$deb" $file >>"$1/DEBIAN/$file" 2>/dev/null || true; done
  done'
  # Files are only unpacked, so any user can do this without a chroot.
  rm -rf "$sysroot.new"
  "$(dirname "$0")/../packaging/bootstrap.sh" "$sysroot.new" --mode=chrootless --variant=extract \
    --architectures=arm64 --include="$wanted" --extract-hook="$keep_library_versions"

  # Absolute links would lead out of the sysroot.
  find "$sysroot.new" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
    ln -sfnr "$sysroot.new$(readlink "$link")" "$link"
  done
  # qemu-user looks for every path here first, so these would hide the machine's own.
  rm -rf "$sysroot.new"/{dev,etc,proc,run,sys,tmp,var}
  echo "$wanted" >"$sysroot.new/packages"
  rm -rf "$sysroot"
  mv "$sysroot.new" "$sysroot"
fi
echo "$sysroot"
