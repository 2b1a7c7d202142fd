# Completion of cutwater for fish. The binary says what may come next, and runs no command to do so.
function __cutwater_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l flag ''
    if string match -qr -- '^--[^=]+=' "$typed"
        set -l parts (string split -m1 = -- $typed)
        set -a words $parts[1]
        set flag $parts[1]=
        set typed $parts[2]
    end
    set -l lines ($words[1] __complete $words[2..] "$typed" 2>/dev/null)
    set -l choices
    switch "$lines[1]"
        case files
            set choices (__fish_complete_path "$typed")
        case directories
            set choices (__fish_complete_directories "$typed")
        case words
            set choices $lines[2..]
    end
    string join \n -- $flag$choices
end
complete -c cutwater -f -a '(__cutwater_complete)'
