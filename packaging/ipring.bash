# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# shellcheck shell=bash
# Completion for bash. Options and their choices come from --help, so they cannot go stale.

_ipring() {
	local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
	local command=${COMP_WORDS[1]} options value choices

	options=$("$1" "$command" --help 2>/dev/null | grep -E '^ +-')
	value=$(grep -E -- " ${previous}[, ]" <<<"$options" 2>/dev/null |
		sed -nE 's/^ +(-., )?--[a-z-]+ ([^ ]+).*/\2/p' | head -n 1)
	[[ $previous == -* ]] || value=
	if ((COMP_CWORD == 1)); then
		choices=$("$1" --help | sed -nE '/^Commands/,/^$/s/^  ([a-z]+).*/\1/p')
	elif [[ $value == FILE* || ($command == read && -z $value && $word != -*) ]]; then
		return
	elif [[ $value == [a-z]*\|* ]]; then
		choices=${value//|/ }
	elif [[ $value == USER ]]; then
		choices=$(compgen -u)
	elif [[ $value == IFACE || (-z $value && $word != -*) ]]; then
		choices="any $("$1" -D | cut -d ' ' -f 1 | grep -xE '[[:alnum:]_.-]+')"
	elif [[ -z $value ]]; then
		choices=$(sed -E 's/^ +(-., )?(--[a-z-]+).*/\2/' <<<"$options")
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word" | sort -u)
}

complete -o default -F _ipring ipring
