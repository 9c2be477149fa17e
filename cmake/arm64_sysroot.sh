#!/usr/bin/env bash
# usage: arm64_sysroot.sh PACKAGE...
# Unpacks the arm64 builds of the libraries (*-dev) among the packages, from this machine's own apt
# sources, into the folder that arm64.cmake uses, and prints that folder. It installs nothing, and
# does nothing if the folder has the same packages already.
set -euo pipefail

sysroot=${XDG_CACHE_HOME:-$HOME/.cache}/nnmux/arm64-sysroot
wanted=$(printf '%s\n' libc6-dev libstdc++6 "$@" | grep -x -e '.*-dev' -e libstdc++6 | sort -u | paste -sd,)

mkdir -p "${sysroot%/*}"
exec 9>"$sysroot.lock"
flock 9

if [[ $(cat "$sysroot/packages" 2>/dev/null) != "$wanted" ]]; then
  # shellcheck disable=SC2016  # These are apt's variables.
  sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Created-By: Packages' 'Origin: Debian' | sort -u)
  if [[ -z $sources ]]; then
    echo "arm64_sysroot.sh: apt knows no Debian source; as root, run: apt-get update" >&2
    exit 1
  fi
  # The machine's proxies and timeouts hold for this download too.
  settings=$(apt-config dump --no-empty Acquire::http Acquire::https Acquire::Retries)
  # Files are only unpacked, so any user can do this without a chroot.
  rm -rf "$sysroot.new"
  mmdebstrap --quiet --mode=chrootless --variant=extract --architectures=arm64 --include="$wanted" \
    ${settings:+--aptopt="$settings"} '' "$sysroot.new" - <<<"$sources" >&2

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
