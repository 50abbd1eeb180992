#!/bin/bash
# The Bash kernel: kernel.bash REQUESTS_FD LINES_FD CWD
#
# It is an interactive shell without a terminal, since only such a shell outlives an interrupt or a syntax
# error. It reads the server's command lines, and each prompt ends a cell. Prompts go to its own stderr,
# which is nowhere. Descriptor 61 takes the lines, and 62 is the cells' stderr.

if [[ $- != *i* ]]; then
    requests=$1 lines=$2
    cd -- "$3" || exit
    exec 60<&"$requests" 61>&"$lines"
    exec {requests}<&- {lines}>&-
    exec bash --rcfile "$0" --noediting -i +m +H <&60 60<&- 62>&2 2>/dev/null
fi

set +o history
unset HISTFILE MAILCHECK
export PAGER=cat GIT_PAGER=cat
__cell_count=0

__cell_begin() {
    builtin printf '\036{"type":"number_of_executions","execution_count":%d}\n' $((++__cell_count)) >&61
}

__cell_end() {
    local status=$?
    set +e
    unset __cell_code
    if ((status != 0)); then
        builtin printf '\036{"type":"error","name":"ExitStatus","value":"%d","traceback":""}\n' "$status" >&61
    fi
    builtin printf '\036{"type":"end_of_execution"}\n' >&61
}

# With `set -e`, a failure among a cell's own commands ends the cell and not the shell.
trap 'if [[ $- == *e* && ${#BASH_SOURCE[@]} == 1 && $BASH_SUBSHELL == 0 ]]; then set +e; return; fi' ERR

# A cell that sets PROMPT_COMMAND, as a .bashrc may, sets only the first element.
PROMPT_COMMAND[99]=__cell_end
