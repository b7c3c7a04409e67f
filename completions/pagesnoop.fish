# Fish completion for pagesnoop. The program itself lists the candidates.

function __pagesnoop_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l program (string replace -r '^~' $HOME -- $words[1])
    set -e words[1]
    for line in ($program __complete $words "$current" 2>/dev/null)
        switch $line
            case :files
                set -l option (string match -r -- '^--[^=]*=' "$current"; or echo '')
                set -l path (string replace -r -- '^--[^=]*=' '' "$current")
                printf '%s\n' $option(__fish_complete_path "$path")
            case :programs
                __fish_complete_command
            case '*'
                printf '%s\n' $line
        end
    end
end

complete -c pagesnoop -f -a '(__pagesnoop_complete)'
