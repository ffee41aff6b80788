#!/bin/bash
# usage: follow.sh PAGE   Does what a reader of the page would, in the current directory.
# A "c", "cpp" or "python" block is saved under the name in its opening comment. In a "console"
# block, each line after "$ " is run, and must print the lines below it, in any order.
set -euo pipefail

page=$1 block='' file='' command='' expected='' commands=0

fail() {
    echo "$page: $*" >&2
    exit 1
}

run_command() {
    local printed
    [[ -n $command ]] || return 0
    printed=$(bash -c "$command" 2>&1 </dev/null) || fail "'$command' failed: $printed"
    diff <(printf %s "$expected" | sort) <(printf %s "$printed" | sort) >&2 ||
        fail "'$command' printed something else"
    command='' expected='' commands=$((commands + 1))
}

while IFS= read -r line; do
    if [[ $line == '```'* ]]; then
        run_command
        block=${line:3} file=''
    elif [[ $block =~ ^(c|cpp|python)$ && -z $file ]]; then
        [[ $line =~ ^(/\*|//|#)\ ([a-z_]+\.(c|h|cc|py))(\ \*/)?$ ]] ||
            fail "a program does not begin with its name"
        file=${BASH_REMATCH[2]}
        : >"$file"
    elif [[ -n $file ]]; then
        echo "$line" >>"$file"
    elif [[ $block == console && $line == '$ '* ]]; then
        run_command
        command=${line:2}
    elif [[ $block == console ]]; then
        expected+=$line$'\n'
    fi
done <"$page"

shopt -s nullglob
for program in *.c *.cc; do
    [[ -x ${program%.*} ]] || fail "no command builds $program"
done
echo "commands: $commands"
