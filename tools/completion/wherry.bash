# Completes Wherry's commands, flags, targets and devices. Anything else is a file.
_wherry() {
  mapfile -t COMPREPLY < <("$1" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
  # An address follows ssh:// and the like.
  [[ ${COMPREPLY[0]-} != *[:/] ]] || compopt -o nospace 2>/dev/null
  return 0
}
complete -o default -F _wherry wherry
