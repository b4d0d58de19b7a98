#!/bin/sh
# Made the traces and the program beside it, with elftrace on PATH. They stand for what version 1 of the format left on users' disks,
# so a later format gets a new folder and these stay as they are.
#
# Namespaces give the program small IDs, and a path that says nothing about this machine.
set -eu
cd "$(dirname "$0")"
exec unshare --map-root-user --mount --pid --fork sh -euc '
    exec 3< .
    mount -t proc proc /proc
    mount -t tmpfs tmpfs /mnt
    cp server.c ../tree.c /mnt
    cd /mnt
    save() { gzip -9n < elftrace.data > "/proc/self/fd/3/$1.gz"; }
    gcc -O1 -fno-inline -fpatchable-function-entry=5 tree.c -o tree
    elftrace rewrite tree
    gzip -9n < tree > /proc/self/fd/3/tree.gz
    elftrace install-runtime rt
    gcc -O1 -fno-inline -pg -mfentry -Irt/include -c server.c
    recordmcount server.o
    gcc server.o -pthread -Lrt/lib -lelftrace -o server
    for tracer in function_graph function profile; do
        printf "current_tracer = %s\nbuffer_size_kb = 4\n" $tracer > filter
        ELFTRACE_FILTER=filter ./server many
        save $tracer.rings
        elftrace record -f filter -- ./server
        save $tracer.recording
    done
'
