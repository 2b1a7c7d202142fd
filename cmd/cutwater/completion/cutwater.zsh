#compdef cutwater
# Completion of cutwater for zsh. The binary says what may come next, and runs no command to do so.
_cutwater() {
	local -a before=("${(@Q)words[2,CURRENT-1]}") lines choices
	if [[ $PREFIX == --*=* ]]; then
		before+=("${PREFIX%%=*}")
		compset -P 1 '*='
	fi
	lines=("${(@f)$(${~words[1]} __complete "${before[@]}" "$PREFIX" 2>/dev/null)}")
	case $lines[1] in
	files) _files ;;
	directories) _files -/ ;;
	words)
		choices=("${(@)${(@)lines[2,-1]%$'\t'}/$'\t'/:}")
		_describe cutwater choices
		;;
	esac
}
if [[ $funcstack[1] == _cutwater ]]; then
	_cutwater "$@"
else
	compdef _cutwater cutwater
fi
