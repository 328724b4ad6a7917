# Bash completion for ringside. Commands, options and events come from the program itself.
# shellcheck shell=bash

_ringside_commands() {
    "$1" --help 2>/dev/null | sed -n 's/^  \([a-z]*\)  .*/\1/p'
}

_ringside_options() {
    "$1" "$2" --help 2>/dev/null | sed -n -E 's/^  (-.)?[, ] *(--[a-z0-9-]+)?([ [].*)?$/\1 \2/p'
}

_ringside_takes_value() {
    "$1" "$2" --help 2>/dev/null | grep -qE -e "^  ( {4}|-., )?$3(, --[a-z0-9-]+| {2})? [A-Z]"
}

_ringside_values() { # program, command, option
    case $2:$3 in
    *:-e | *:--event) "$1" list 2>/dev/null | awk '{ print $1 }' ;;
    *:-p | *:--pid) cd /proc && printf '%s\n' [0-9]* ;;
    record:--call-graph | top:--call-graph | flame:--call-graph) echo unwind fp dwarf lbr none ;;
    export:--format) echo folded pprof trace jsonl ;;
    profgen:--format) echo extbinary text gcda gcov bolt ;;
    esac
}

_ringside() {
    local program=$1 command=${COMP_WORDS[1]} line=${COMP_LINE:0:COMP_POINT} words
    local -a typed
    # Bash breaks words at the colon of an event's name, so the line is split afresh.
    read -ra typed <<<"$line"
    [[ $line != *' ' ]] || typed+=('')
    local word=${typed[-1]} previous=${typed[-2]}

    if ((${#typed[@]} == 2)) || [[ $command == help ]]; then
        words=$(_ringside_commands "$program")
        [[ $word != -* ]] || words='--help --version'
    elif [[ $previous == -- ]]; then
        [[ $word == */* ]] || words=$(compgen -c -- "$word")
    elif [[ $line == *' -- '* ]]; then
        words=
    elif [[ $previous == -* ]] && _ringside_takes_value "$program" "$command" "$previous"; then
        words=$(_ringside_values "$program" "$command" "$previous")
        word=${word##*,}
    elif [[ $word == -* ]]; then
        words="$(_ringside_options "$program" "$command") --help"
    elif [[ $previous == latency ]]; then
        words='span function between syscall wakeup irq irqsoff preemptoff preemptirqsoff'
    elif [[ $command == list ]]; then
        words='hw sw cache pmu vendor tracepoint usdt uprobe'
    fi

    mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$word")
    # Bash replaces only what follows the last colon.
    local whole=${typed[-1]} kept=
    COMPREPLY=("${COMPREPLY[@]/#/${whole%"$word"}}")
    [[ $whole != *:* || $COMP_WORDBREAKS != *:* ]] || kept=${whole%:*}:
    COMPREPLY=("${COMPREPLY[@]#"$kept"}")
}

complete -o default -F _ringside ringside
