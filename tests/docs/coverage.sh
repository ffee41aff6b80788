#!/bin/bash
# Compares the manual in $SOURCE with the installation in $BIN, $LIB and $MAN. Prints each omission.
# shellcheck disable=SC2016 # the backquotes are Markdown's
set -euo pipefail
cd "$SOURCE"

check_functions() {
    local name
    for name in $(nm -D --defined-only "$LIB/libam.so" | awk -F '[ @]' '$2 == "T" { print $3 }') \
        am_init_mpi; do
        if ! man -M "$MAN" -w 3 "$name" &>/dev/null; then
            echo "$name has no man page"
        elif ! grep -qE "^\.F[no] $name( \"|$)" "$MAN/man3/$name.3"; then
            echo "$name is not in its page's synopsis"
        fi
    done
}

# The compiler refuses a declaration that differs from the header's.
check_synopses() {
    local page
    for page in "$MAN"/man3/*; do
        [[ ! -L $page && $page != */am_init_mpi.3 ]] || continue
        sed -n '/^\.Sh SYNOPSIS/,/^\.Sh DESCRIPTION/{
            s/" "/, /g; s/"//g
            s/^\.In \(.*\)/#include <\1>/p
            s/^\.Ft //p
            s/^\.Fn \([a-z_]*\) \(.*\)/\1(\2);/p
            s/^\.Fo \(.*\)/\1(/p
            s/^\.Fa \(.*\)/\1,/p
            s/^\.Fc/);/p
        }' "$page" | sed -z 's/,\n);/);/g' | cc -fsyntax-only -Werror -I. -x c - ||
            echo "${page##*/}: the synopsis differs from am.h"
    done
}

check_commands() {
    local command name option
    for command in "$BIN"/*; do
        name=${command##*/}
        if ! man -M "$MAN" -w 1 "$name" &>/dev/null; then
            echo "$name has no man page"
            continue
        fi
        for option in $("$command" --help | grep -oE -- '--[a-z][a-z0-9-]*' | sort -u); do
            grep -qE -- "Fl (\\\\?-)?${option:2}( |$)" "$MAN/man1/$name.1" ||
                echo "$name.1 lacks $option"
        done
    done
}

check_settings() {
    comm -3 <("$BIN/am-info" | grep -o '^AM_[A-Z_]*' | sort) \
        <(sed -n 's/^| `\(AM_[A-Z_]*\)`.*/\1/p' docs/settings.md | sort) |
        sed 's/^AM/settings.md lacks &/; s/^\t/settings.md has the unknown /'
}

# A quotation is the first cell of a row. In it, "..." stands for the parts that vary.
check_messages() {
    local strings part
    strings=$(find am base handlers transport cli tools examples -name '*.[ch]' -exec cat {} + |
        sed -z 's/" *\\\?\n *"//g')
    sed -n 's/^| \(`[^|]*`\) |.*/\1/p' docs/troubleshooting.md | grep -o '`[^`]*`' | tr -d '`' |
        sed 's/ *\.\.\. */\n/g' | while read -r part; do
        [[ $strings == *"$part"* ]] || echo "troubleshooting.md quotes '$part', which no source has"
    done
}

has_heading() {
    grep -qxF -- "$2" <(sed -n 's/^#* //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-')
}

check_links() {
    local page link file
    for page in docs/*.md; do
        grep -qF "($page)" README.md || echo "README.md does not list $page"
    done
    for page in ./*.md docs/*.md; do
        while read -r link; do
            file=$(dirname "$page")/${link%%#*}
            [[ $link != '#'* ]] || file=$page
            [[ -e $file ]] && { [[ $link != *'#'* ]] || has_heading "$file" "${link#*#}"; } ||
                echo "$page links to $link, which is not there"
        done < <(sed '/^```/,/^```/d' "$page" | grep -oP '\]\(\K[^):]+(?=\))')
    done
}

findings=$(
    shopt -s inherit_errexit
    set -e
    check_functions
    check_synopses
    check_commands
    check_settings
    check_messages
    check_links
)
[[ -z $findings ]] || {
    echo "$findings"
    exit 1
}
