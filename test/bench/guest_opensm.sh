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
  local key value name file files=()
  now=${EPOCHREALTIME/./}
  sum_of instructions "/proc/$sm"/task/*/schedstat
  while read -r key value; do [[ $key != syscr: ]] || reads=$value; done <"/proc/$sm/io"
  for file in /proc/[0-9]*/comm; do
    if read -r name <"$file" && [[ $name == kworker* ]]; then files+=("${file%comm}schedstat"); fi
  done 2>/dev/null
  sum_of workers "${files[@]}"
  read -r queries </sys/module/vib/parameters/queries
}
declare -i now instructions reads workers queries
mark() {
  count
  was=("$instructions" "$workers" "$reads" "$queries")
}

# measure SIDE
measure() {
  new_fabric
  rm -f /var/cache/opensm/* sm.log
  mkfifo sm.log
  (grep -qm 1 'SUBNET UP' && echo up && exec cat >/dev/null) <sm.log >up &
  local start=${EPOCHREALTIME/./} was
  start_sm "$1" vib0 -f sm.log
  read -r _ <up
  count
  echo "$1_up_instructions $instructions"$'\n'"$1_up_time $((now - start))"$'\n'"$1_up_reads $reads"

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

  mark
  path_client vib1 10000 "$lids" || fail "a path query was not answered"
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
done
