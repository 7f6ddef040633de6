#compdef ipring
# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
# Completion for zsh. Options and their choices come from --help, so they cannot go stale.

local line name action program=$words[1]
local -a specs commands match mbegin mend

if (( CURRENT == 2 )); then
	commands=(${(f)"$($program --help | sed -nE '/^Commands/,/^$/s/^  ([a-z]+) +/\1:/p')"})
	_describe command commands
	return
fi
for line in ${(f)"$($program $words[2] --help 2>/dev/null)"}; do
	[[ $line =~ '^ +((-.), )?(--[a-z-]+)( ([^ ]+))? *(.*)' ]] || continue
	case $match[5] in
	'') action= ;;
	FILE*) action=':file:_files' ;;
	IFACE) action=':interface:_net_interfaces' ;;
	USER) action=':user:_users' ;;
	[a-z]*\|*) action=":choice:(${match[5]//|/ })" ;;
	*) action=":${match[5]}: " ;;
	esac
	for name in $match[2] $match[3]; do
		specs+=("*${name}[${match[6]}]$action")
	done
done
[[ $words[2] == read ]] && action=_files || action=_net_interfaces
shift words
(( CURRENT-- ))
_arguments $specs "1:source:$action" '*:filter:(tcp udp icmp host net port portrange src dst vlan and or not)'
