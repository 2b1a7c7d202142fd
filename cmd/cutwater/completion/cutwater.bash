# Completion of cutwater for bash. The binary says what may come next, and runs no command to do so.
_cutwater() {
	local typed=$2 program=${1/#\~\//$HOME/} words=() lines word glued=
	# Bash splits words at = and :. Join addresses again, and read --flag=value as --flag value.
	for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
		if [[ $word == = && ${words[*]: -1} == -* ]]; then
			glued=
		elif [[ ${#words[@]} -gt 0 && ($glued || $word == :*) ]]; then
			words[-1]+=$word
			[[ $word == *: ]] && glued=1 || glued=
		else
			words+=("$word")
		fi
	done
	mapfile -t lines < <("$program" __complete "${words[@]}" "$typed" 2>/dev/null)
	COMPREPLY=()
	case ${lines[0]-} in
	files) compopt -o default ;;
	directories) compopt -o dirnames ;;
	words) for word in "${lines[@]:1}"; do COMPREPLY+=("${word%%$'\t'*}"); done ;;
	esac
}
complete -F _cutwater cutwater
