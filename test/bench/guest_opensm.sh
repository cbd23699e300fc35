#!/bin/bash
# guest_opensm.sh BUILD ROUNDS: the half of compare's part "kernel" that runs inside ib-guest, whose clock must count
# instructions. Stock opensm runs on each libosmvendor in turn, and a line is printed for each figure.
# shellcheck source=test/guest/inside.sh
source "$(dirname "$0")/../guest/inside.sh"

# Each sets the variable of its name. They start no program, which would take the guest's time.
sum_of() {
  local file value
  printf -v "$1" 0
  for file in "${@:2}"; do read -r value _ <"$file" && (($1 += value)); done || true
}
count() {
  local key value slices name file files=()
  now=${EPOCHREALTIME/./}
  instructions=0 switches=0
  for file in "/proc/$sm"/task/*/schedstat; do read -r value _ slices <"$file" && ((instructions += value, switches += slices)); done || true
  while read -r key value; do [[ $key != syscr: ]] || reads=$value; done <"/proc/$sm/io"
  for file in /proc/[0-9]*/comm; do
    if read -r name <"$file" && [[ $name == kworker* ]]; then files+=("${file%comm}schedstat"); fi
  done 2>/dev/null
  sum_of workers "${files[@]}"
  read -r queries </sys/module/vib/parameters/queries
}
declare -i now instructions switches reads workers queries
mark() {
  count
  was=("$instructions" "$workers" "$reads" "$queries")
}

# bring_up SIDE NAME OPTION...
bring_up() {
  new_fabric
  rm -f /var/cache/opensm/* sm.log
  mkfifo sm.log
  (grep -qm 1 'SUBNET UP' && echo up && exec cat >/dev/null) <sm.log >up &
  local start=${EPOCHREALTIME/./}
  start_sm "$1" vib0 -f sm.log "${@:3}"
  read -r _ <up
  count
  printf '%s\n' "$2_up_instructions $instructions" "$2_up_time $((now - start))" "$2_up_reads $reads" "$2_up_switches $switches"
}

# own_instructions SIDE: in user space, for each SMP. It is all that is spent inside calls of libosmvendor and on its
# threads, less the callbacks. The timeout is long, since valgrind is slow.
own_instructions() {
  local libraries=
  [[ $1 == stock ]] || libraries=$MADBIND_BUILD/lib/madbind/osmvendor
  new_fabric
  rm -f /var/cache/opensm/*
  LD_LIBRARY_PATH=$libraries valgrind --quiet --tool=callgrind --compress-strings=no --compress-pos=no --callgrind-out-file=calls \
    opensm --once --timeout 5000 -f counted.log >/dev/null
  has counted.log 'SUBNET UP'
  awk -v side="$1" '
    /^ob=/ { caller = $0 } /^cob=/ { callee = $0 } /^cfn=/ { name = $0 }
    /^calls=/ {
      split($1, count, "=")
      getline
      if (callee ~ /libosmvendor/ && caller !~ /libosmvendor|libmadbind/ && name ~ /=osm_vendor_send|=osm_mad_pool_|_M_run|=0x|receiver/) own += $2
      if (callee ~ /bin.opensm/ && caller ~ /libosmvendor/) own -= $2
      if (name ~ /=osm_vendor_send$/) sent += count[2]
      callee = ""
    }
    END { print side "_user_instructions", int(own / sent) }' calls
}

# measure SIDE
measure() {
  local was
  bring_up "$1" "$1"
  sleep 1
  mark
  sleep 5
  count
  echo "$1_idle_instructions $((instructions - was[0]))"$'\n'"$1_idle_reads $((reads - was[2]))"
  echo "$1_idle_queries $((queries - was[3]))"

  local lids
  lids=$(grep -c '^0x' /var/cache/opensm/guid2lid)
  mark
  exits 0 saquery -C vib1 -t 20000 -p
  count
  same "the number of paths" "$(grep -c 'PathRecord dump' out)" $((lids * lids))
  echo "$1_table $((instructions - was[0] + workers - was[1]))"

  ask_for_paths "$1"
}

# ask_for_paths NAME: and then stops the SM.
ask_for_paths() {
  local was
  mark
  path_client vib1 10000 "$(grep -c '^0x' /var/cache/opensm/guid2lid)" || fail "a path query was not answered"
  count
  echo "$1_paths $((instructions - was[0]))"
  stop_sm "$sm"
}

mkfifo up
# Once through, so that every file is in the guest's memory.
for side in stock ours; do
  start_sm $side vib0 --once -f first.log
  wait "$sm"
done
for _ in $(seq "$2"); do
  for side in stock ours; do measure $side; done
  MADBIND_WIDEN=0 MADBIND_ADMISSION=0 bring_up ours narrow
  ask_for_paths narrow
done
own_instructions ours
