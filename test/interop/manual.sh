#!/bin/bash
# The manual is true: see "The manual" in docs/contributing.md.
# shellcheck source=test/interop/common.sh
source "$(dirname "$0")/common.sh"
needs opensm cmake dot jq perl pkg-config

pages() { (cd "$source_dir" && echo README.md CHANGELOG.md docs/*.md docs/tutorials/*.md); }

# blocks LANGUAGE PAGE: the lines of its code blocks, but for those that are marked as not run.
blocks() {
  awk -v fence="\`\`\`$1" '/^```/ { inside = $0 == fence && last !~ /^<!-- Not run/; if (inside) print ""; next } inside; { last = $0 }' "$source_dir/$2"
}

# A reader waits for a server in the background to say "ready", and so must the shell.
commands() {
  blocks sh "$1" | awk -v log_file="$PWD/output" '{ print } /& +#.*"ready"/ {
    print "until [ $(grep -cx ready " log_file ") -ge " ++servers " ]; do sleep 0.05; done" }'
}

# follow PAGE: types its commands into a shell whose home folder has madbind installed, and checks what they print.
follow() {
  local line pattern
  [[ $1 == docs/install.md ]] || cmake --install "$MADBIND_BUILD" --prefix "$PWD/.local" >/dev/null
  commands "$1" >typed
  echo 'echo "the page has ended"' >>typed
  touch output
  # From a pipe, so that a shell which the page starts reads on where this one stopped.
  env -i "HOME=$PWD" "TMPDIR=$TMPDIR" "PATH=$PWD/.local/bin:/usr/bin:/bin" SHELLOPTS=errexit bash < <(cat typed) >>output 2>&1 || true
  has output '^the page has ended$'
  blocks text "$1" | grep . >promised
  while IFS= read -r line; do
    pattern=$(sed -E 's/[][\\.*+?(){}|^$]/\\&/g; s/ *(\\\.){3} */.*/g' <<<"$line")
    has output "^\\s*$pattern\$"
  done <promised
}

case_the_subnet_manager_tutorial() { follow docs/tutorials/subnet-manager.md; }
case_the_fabric_utility_tutorial() { follow docs/tutorials/fabric-utility.md; }
case_the_simulator_test_tutorial() { follow docs/tutorials/simulator-test.md; }
case_the_operator_tutorial() { follow docs/tutorials/operator.md; }
case_the_page_on_traffic() { follow docs/traffic.md; }
case_the_command_page() { follow docs/command.md; }
case_the_page_on_dumps() { follow docs/dumps.md; }
case_the_limits_page() { follow docs/limits.md; }
case_the_opensm_page() { follow docs/opensm.md; }
case_the_saved_fabrics_page() { follow docs/saved-fabrics.md; }
case_the_page_on_testing_an_sm() { follow docs/testing-an-sm.md; }
case_the_page_on_stock_programs() { follow docs/stock-programs.md; }
case_the_page_on_living_hosts() { follow docs/living-hosts.md; }
case_the_simulator_page() { follow docs/simulator.md; }

case_the_install_page() {
  mkdir build
  ln -s "$MADBIND_BUILD" build/release
  ln -s "$source_dir/docs" docs
  follow docs/install.md
}

case_no_page_has_commands_that_nothing_runs() {
  local page
  for page in $(pages); do
    # The README's are the two scripts that build and run these tests.
    [[ $page == README.md || -z $(blocks sh "$page") ]] || has "$script" "follow $page"
  done
}

squeezed() { tr -s ' \n' ' '; }

case_each_piece_of_cpp_is_from_an_example() {
  local page piece pieces=0
  cat "$source_dir"/docs/examples/*.cpp | squeezed >examples
  for page in $(pages); do
    while IFS= read -r piece; do
      grep -qF -- "$piece" examples || fail "$page has code that no example has: $piece"
      pieces=$((pieces + 1))
    done < <(blocks cpp "$page" | awk -v RS= '{ $1 = $1; print }')
  done
  ((pieces > 10)) || fail "only $pieces pieces were found"
}

anchors() { sed -nE 's/^#+ //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

# shellcheck disable=SC2016 # Markdown's backticks.
case_each_link_leads_somewhere() {
  local page link target links=0
  for page in $(pages); do
    while read -r link; do
      target=$source_dir/$page
      [[ $link == '#'* ]] || target=$(dirname "$target")/${link%%#*}
      [[ -f $target ]] || fail "$page links to $link, which does not exist"
      [[ $link != *'#'* ]] || anchors "$target" | grep -x -- "${link#*#}" >/dev/null || fail "$page links to $link, which is no heading"
      links=$((links + 1))
    done < <(sed '/^```/,/^```/d' "$source_dir/$page" | grep -oP '\]\(\K(?!https:)[^)]+')
  done
  ((links > 50)) || fail "only $links links were found"
}

case_each_json_field_is_listed_with_its_type() {
  local line subject field mark
  "$source_dir/test/interop/describe" json 2>/dev/null | grep -v ' null$' >fields
  has fields '^sa ports: '
  while IFS= read -r line; do
    subject=${line%%:*} field=${line% *} field=${field##*.}
    [[ $field == *_bytes_* ]] || field=${field/%*_per_second/xmit_wait_per_second} # The page gives one for all.
    case $subject in
      resolve) grep "^| \`paths\`" "$source_dir/docs/json.md" ;;
      sa\ *) grep -E "^\| (\`paths\`, )?\`${subject#sa }\`" "$source_dir/docs/json.md" ;;
      *) awk -v heading="## $subject" '/^## / { inside = $0 == heading } inside' "$source_dir/docs/json.md" ;;
    esac >section
    case ${line##* } in
      string) mark=ˢ ;;
      boolean) mark=ᵇ ;;
      *) mark= ;;
    esac
    grep -qF "\`$field\`$mark" section || fail "docs/json.md lacks $line"
  done <fields
}

run_case "$1"
