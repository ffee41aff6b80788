#!/bin/sh
# two-jobs.sh BETWEEN COMMAND...: COMMAND starts four of tests/hosts/ranks. One job loses its rank 2,
# the shell line BETWEEN runs, and a second job starts. The jobs leave marks in the working directory.
set -eu
between=$1
shift
"$@" lose_an_address &
until [ -L lost ] && ! [ -e "/proc/$(readlink lost)" ]; do
    kill -0 $!
    sleep 0.02
done
sh -ec "$between"
"$@" take_over_an_address
wait $! || [ $? = 137 ] # all its ranks kill themselves, the others once they have sent
