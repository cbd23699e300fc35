# shellcheck shell=bash
# The parts of compare in which hosts ask more of stock opensm's SA than it can give.

# storm CASE FABRIC: on each side in turn.
storm() {
  local side options figure value
  for side in stock tuned ours; do
    options=(--fabric "$2")
    [[ $side == ours ]] || options+=(--keep-osmvendor)
    (cd "$(mktemp -d)" && madbind run "${options[@]}" -- "${source_dir:?}/test/bench/sa-storm" $side "$1") >out
    while read -r figure value; do note "${figure}_$1_$side" "$value"; done <out
  done
}

# beside TEXT FIGURE COMPARISON TARGET
beside() { row "$1" "$(median "$2_ours")" "$3" "$4" "stock $(median "$2_stock"), tuned $(median "$2_tuned")"; }

part_storm() {
  needs sminfo
  local name
  for _ in $(rounds); do
    for name in 0.5 1 2 5 flood tables stall standby; do storm $name fat-tree:72; done
    storm true_speed fat-tree:648
  done
  beside "half of capacity: percent answered" answered_0.5 '>=' 100
  for name in 1 2 5; do beside "$name times capacity: goodput" "goodput_$name" '>=' 0.9; done
  beside "one host floods: percent answered for the others" answered_flood '>=' 99
  beside "one host asks for tables: the same" answered_tables '>=' 95
  beside "a stall of 2 s: percent answered" answered_stall '>=' 85
  for name in 1 2 5 flood tables stall; do
    beside "a sweep during the case $name: seconds" "sweep_$name" '<=' 1.5
    beside "sminfo is answered during it" "sminfo_$name" == 1
  done
  beside "a standby takes over during a flood" takeover_standby == 0
  beside "at its true speed, one host asks for all paths: percent" answered_true_speed '>=' 99
}

part_failover() {
  local name side options figure value
  local -A settings=([quick]=CALIBRATED= [calibrated]=CALIBRATED=1 [slow_sa]=JOINS=2000)
  for name in quick calibrated slow_sa; do
    for _ in $(rounds); do
      for side in stock ours; do
        options=()
        [[ $side == ours ]] || options=(--keep-osmvendor)
        exits 0 env PATIENCE=150 "${settings[$name]}" "$source_dir/test/bench/failover" 3888 "${options[@]}"
        while read -r figure value; do note "${figure}_${name}_$side" "$value"; done <out
        grep _left out || true
      done
    done
    figure "3,888 hosts join a new SM, $name: stock / ours" "failover_${name}_stock" "failover_${name}_ours" s
  done
}

part_kernel_storm() {
  in_guest ib-guest --fabric fat-tree:36 --node host1 --node host2 --node host3 \
    bash "$source_dir/test/bench/guest_storm.sh" "$MADBIND_BUILD"
  beside "on a kernel, one host floods: percent answered for another" kernel_answered '>=' 99
}
