/* Tries the jail for real, with guest/probe. */
#pragma once

#include "sandbox/jail.h"

enum verdict {
    VERDICT_HELD,
    VERDICT_UNPROVEN, /* the probe was stopped even without the jail */
    VERDICT_BREACHED,
};

struct trial_result {
    char *description;
    enum verdict verdict;
};

struct trial {
    struct trial_result *results;
    size_t count;
};

/* Builds one jail and runs a program in it to the end. */
int trial_build_jail(struct sandbox *sandbox, struct error *err);

/* Fills in a zeroed trial, running each probe without a jail and then in one. */
int trial_run_probes(struct sandbox *sandbox, struct trial *trial, struct error *err);
void trial_free(struct trial *trial);
