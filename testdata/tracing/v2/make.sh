#!/bin/sh
# Made the recordings beside it, with elftrace on PATH. They stand for what version 2 of the format left on users' disks,
# so a later format gets a new folder and these stay as they are.
#
# Namespaces give the program small IDs, and a path and a host name that say nothing about this machine.
set -eu
cd "$(dirname "$0")"
exec unshare --map-root-user --mount --uts --pid --fork sh -euc '
    exec 3< .
    mount -t proc proc /proc
    mount -t tmpfs tmpfs /mnt
    hostname sample
    cp ../v1/server.c /mnt
    cd /mnt
    save() { gzip -9n > "/proc/self/fd/3/$1.gz"; }
    elftrace install-runtime rt
    gcc -O1 -fno-inline -pg -mfentry -Irt/include -c server.c
    recordmcount server.o
    gcc server.o -pthread -Lrt/lib -lelftrace -o server
    for tracer in function_graph function profile; do
        elftrace record -F "current_tracer = $tracer" -F reply:snapshot ./server
        save $tracer.frames < elftrace.data
    done
    elftrace record --no-compress -F "buffer_size_kb = 4" -o - ./server many | save pages.frames
'
