# shellcheck shell=bash
# What rdma-guest and ib-guest share: a QEMU (TCG) machine that boots a Debian kernel and runs one command as root.
#
# The guest sees the host's / read-only and starts in the current directory. It can write to $TMPDIR, /var/log and
# /var/cache (all lost), and to $OUT (kept if RDMA_GUEST_OUT names a directory). It gets no stdin.
# Exit code 124: timed out; 125: the guest failed; any other is the command's.
# Settings: RDMA_GUEST_{TIMEOUT (s), CPUS, CPU, CACHE}. With RDMA_GUEST_CLOCK=instructions the guest's clock counts
# its own work, a nanosecond for each instruction, so a busy host trips no timer in it.
set -euo pipefail
guest_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
me=$(basename "$0")
PATH=$PATH:/usr/sbin:/sbin

give_up() {
  echo "$me: $*" >&2
  exit 125
}

# prepare NAME FILE...: unless the cache of that name was made from the same files, calls make_kernel in an empty
# folder. That must unpack a kernel into k, and call make_initrd.
prepare() {
  cache=$(realpath -m "${RDMA_GUEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/madbind-guest}/$1")
  mkdir -p "$cache"
  run=$(mktemp -d "$cache/run.XXXXXX")
  trap 'rm -rf "$run"' EXIT
  # By content, not by date: every fresh checkout is newer than the cache.
  local stamp
  stamp=$(cat "$guest_dir"/{machine.sh,init} "${@:2}" | cksum)
  (
    flock 9
    [[ $(cat "$cache/stamp" 2>/dev/null) != "$stamp" ]] || exit 0
    echo "$me: fetching Debian's kernel into $cache; nothing is installed"
    trap 'give_up "cannot prepare the kernel"' ERR
    set -E
    mkdir -p "$run/work/lists/partial"
    cd "$run/work"
    make_kernel
    rm -rf "$run/work"
    echo "$stamp" >"$cache/stamp"
  ) 9>"$cache/lock" >&2
}

# private apt-get|apt-cache ARGUMENT...: with package lists of its own, since the machine's may be missing or name a
# kernel that has been replaced.
private() { "$1" -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/lists" -o "APT::Sandbox::User=$(id -un)" "${@:2}"; }

# make_initrd MODULE...: those of the kernel in k, with what they need. Any *.ko in this folder is loaded after them.
make_initrd() {
  local version module
  [[ -e k/lib ]] || ln -s usr/lib k/lib
  version=$(ls k/lib/modules)
  depmod -b k "$version" 2>/dev/null
  mkdir -p i/{bin,mod,host}
  cp /bin/busybox i/bin/
  cp "$guest_dir/init" i/
  modprobe -C /dev/null -d k -S "$version" --show-depends -a virtio_pci 9pnet_virtio 9p "$@" >needed
  for module in $(awk '$1 == "insmod" && !seen[$2]++ { print $2 }' needed) $(compgen -G '*.ko' || true); do
    xz -dcf "$module" >"i/mod/$(basename "$module" .xz)"
    basename "$module" .xz
  done >i/mod/order
  cp "$(find k -name 'vmlinuz*' -type f)" "$cache/vmlinuz"
  (cd i && find . | cpio -o -H newc --quiet) >"$cache/initrd"
}

# boot SET-UP COMMAND...: SET-UP is bash code that runs first, in the same shell.
boot() {
  local out=${RDMA_GUEST_OUT:-$run/out} fs=local,security_model=none,multidevs=remap clock=() status=0
  mkdir -p "$run/job" "$out"
  printf 'trap "exit 125" ERR\nset -E\ncd %q\n%s\nexec%s\n' "$PWD" "$1" "$(printf ' %q' "${@:2}")" >"$run/job/command"
  [[ ${RDMA_GUEST_CLOCK:-} != instructions ]] || clock=(-icount shift=0)
  timeout --foreground "${RDMA_GUEST_TIMEOUT:-300}" qemu-system-x86_64 -accel tcg -cpu "${RDMA_GUEST_CPU:-Nehalem}" \
    -smp "${RDMA_GUEST_CPUS:-1}" -m 1024 "${clock[@]}" -nodefaults -nic none -display none -no-reboot \
    -kernel "$cache/vmlinuz" -initrd "$cache/initrd" \
    -append "console=ttyS0 quiet panic=-1 oops=panic mitigations=off cryptomgr.notests" \
    -serial "file:$run/console" -serial stdio \
    -virtfs "$fs,path=/,mount_tag=host,readonly=on" \
    -virtfs "$fs,path=$run/job,mount_tag=job" -virtfs "$fs,path=$out,mount_tag=out" \
    </dev/null || status=$?
  [[ ! -s $run/job/rc ]] || exit "$(<"$run/job/rc")"
  echo "$me: no exit code from the guest; its console follows" >&2
  cat "$run/console" >&2
  exit $((status == 124 ? 124 : 125))
}
