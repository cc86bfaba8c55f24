#compdef wherry
# Completes Wherry's commands, flags, targets and devices. Anything else is a file.
_wherry() {
  local -a found=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (($#found)); then
    # An address follows ssh:// and the like.
    compadd -S '' -- ${(M)found:#*[:/]}
    compadd -- ${found:#*[:/]}
    return 0
  fi
  _files
}
if [[ $funcstack[1] == _wherry ]]; then _wherry "$@"; else compdef _wherry wherry; fi
