# shellcheck shell=bash
# Completion for madbind. It reads the command's own help, and so is never out of date.
_madbind() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} path=() help word index kind
  local subcommands='/^Subcommands:/,/^$/s/^  \([a-z][a-z-]*\).*/\1/p'
  COMPREPLY=()
  help=$("$1" --help 2>/dev/null)
  for ((index = 1; index < COMP_CWORD; index++)); do
    word=${COMP_WORDS[index]}
    if [[ $word == -- ]]; then
      if declare -F _command_offset >/dev/null; then _command_offset $((index + 1)); fi
      return
    fi
    if sed -n "$subcommands" <<<"$help" | grep -qxF -- "$word"; then
      path+=("$word")
      help=$("$1" "${path[@]}" --help 2>/dev/null)
    fi
  done

  kind=$(awk -v option="$previous" '/^  --[a-z-]+ [A-Z]/ && $1 == option { print $2 }' <<<"$help")
  if [[ $previous == --transport ]]; then
    mapfile -t COMPREPLY < <(compgen -W 'auto umad verbs sim' -- "$current")
  elif [[ -n $kind ]]; then
    return # The shell offers file names.
  elif [[ $current == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$(sed -nE 's/^  (-h,)?(--[a-z0-9-]+).*/\2/p' <<<"$help")" -- "$current")
  else
    mapfile -t COMPREPLY < <(compgen -W "$(sed -n "$subcommands" <<<"$help")" -- "$current")
  fi
}
complete -o default -F _madbind madbind
