/* The system calls that a jail may make, as seccomp programs. */
#pragma once

#include <linux/filter.h>

#include "base/error.h"

#define FILTER_MAX_LENGTH 1024

/*
 * Plain data. Linux runs both programs and takes the stricter answer: one allows calls by number,
 * and the other refuses some of those by their arguments.
 */
struct filter {
    struct filter_program {
        unsigned short length;
        struct sock_filter code[FILTER_MAX_LENGTH];
    } programs[2];
};

/* With `pin_cpus`, a process cannot widen the set of processors that it was given. */
int filter_compile(struct filter *filter, bool pin_cpus, struct error *err);
