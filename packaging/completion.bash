# shellcheck shell=bash
# Completes nnmux and nnmuxd. It asks their --help, so it knows what the installed version does.

_nnmux_commands() { sed -n '/^Subcommands:/,/^$/s/^  \([^ ]\+\).*/\1/p' <<<"$1"; }

_nnmux() {
  local current=$2 previous=$3 command=("${1/#\~\//$HOME/}") help word words
  help=$("${command[@]}" --help 2>/dev/null) || return
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ -n $word ]] && _nnmux_commands "$help" | grep -qxF -- "$word"; then
      command+=("$word")
      help=$("${command[@]}" --help 2>/dev/null)
    fi
  done

  if [[ $current == -* ]]; then
    words=$(grep -oE '^  -[^ ]+' <<<"$help" | grep -oE -- '--[a-z0-9-]+')
  elif [[ $previous =~ ^--[a-z0-9-]+$ ]]; then
    # An option with choices reads "--priority CLASS:{background,normal,realtime}".
    words=$(sed -nE "s/^  (-.,)?$previous [^ ]*\{([^}]*)\}.*/\2/p" <<<"$help" | tr , ' ')
  else
    words=$(_nnmux_commands "$help")
  fi
  # With no match, bash offers files.
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _nnmux nnmux nnmuxd
