/* Landlock: a second wall behind the mounts. All but landlock_abi set errno. */
#pragma once

#include <stdbool.h>

/* From this version on, Landlock decides which named sockets can be reached. */
#define LANDLOCK_ABI_SOCKETS 9

enum landlock_grant {
    GRANT_READ,
    GRANT_WRITE_EXISTING,
    GRANT_REMOVE,
    GRANT_ALL,
};

/* 0 where Linux has no Landlock. */
int landlock_abi(void);

/* Returns a ruleset that denies all that this version can. */
int landlock_new(int abi);

/* Applies to the file `path`, a descriptor, or to everything beneath that folder. */
int landlock_grant(int ruleset, int abi, int path, enum landlock_grant grant);

int landlock_enforce(int ruleset);
