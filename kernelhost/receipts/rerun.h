/* Runs the steps of a receipt again, in a new jail and a throwaway workspace. */
#pragma once

#include "base/json_tree.h"

struct rerun {
    const json_t *receipt; /* verified, since it chooses mounts, hosts and secrets */
    json_t *overrides;     /* options that say where things are now, as flags give them */
    const char *inputs;    /* the folder to copy input files from; NULL for the receipt's own */
};

/* Fails with the first package, dataset or cell that differs. It forks, as session_start does. */
int rerun_check(const struct rerun *rerun, struct error *err);
