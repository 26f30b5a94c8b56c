/* Tries the jail for real, with guest/probe. */
#pragma once

#include "sandbox/jail.h"

enum verdict {
    VERDICT_HELD,
    VERDICT_UNPROVEN, /* the probe was stopped even without the jail */
    VERDICT_BREACHED,
};

struct jail_test_result {
    char *description;
    enum verdict verdict;
};

struct jail_test {
    struct jail_test_result *results;
    size_t count;
};

/* Builds one jail and runs a program in it to the end. */
int jail_test_build_jail(struct sandbox *sandbox, struct error *err);

/* Fills in a zeroed test, running each probe without a jail and then in one. */
int jail_test_run_probes(struct sandbox *sandbox, struct jail_test *test, struct error *err);
void jail_test_free(struct jail_test *test);
