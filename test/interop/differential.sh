#!/bin/bash
# OpenSM on madbind's libosmvendor keeps every port that it keeps on its own.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm python3

case_twenty_one_scenarios() {
  exits 0 python3 "$source_dir/test/interop/differential.py" 36 21 --parallel 7 --verbose
  has out '^21 scenarios, 0 failures'
  has out 'living hosts'
  has out '^burst +[1-9]' # The faults do harm.
}

run_case "$1"
