# Completes Wherry's commands, flags, targets and devices. Anything else is a file.
function __wherry_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l found ($words[1] --complete $words[2..] "$current" 2>/dev/null)
    if set -q found[1]
        printf '%s\n' $found
    else
        __fish_complete_path "$current"
    end
end
complete -c wherry -f -a '(__wherry_complete)'
