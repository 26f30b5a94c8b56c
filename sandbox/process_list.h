/* A jail's processes as its own /proc shows them, for where no cgroup does the job. */
#pragma once

#include "base/error.h"

struct process_list {
    uint64_t memory; /* anonymous pages */
    uint64_t processes;
    uint64_t tasks;
    double cpu_seconds;
};

/*
 * A quick count takes pages that forks share once for each. A `careful` one shares them out where
 * Linux lets the caller look, which costs a walk of the page tables.
 */
struct process_list process_list_read(int proc, bool careful);

/* Stops or continues every process with signals. */
int process_list_freeze(int proc, bool frozen, struct error *err);
