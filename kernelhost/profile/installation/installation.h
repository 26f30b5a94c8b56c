/*
 * What a program needs to see of its own installation. It is found by reading files, never by
 * running the program, and never takes in a folder that place_private_within names.
 */
#pragma once

#include "kernelhost/profile/user_folders.h"

/* Starts zeroed, and owns its members. */
struct installation {
    char *program;              /* the path to run it by */
    struct strings prefixes;    /* each has a bin/; the program's own comes first */
    struct strings folders;     /* files and folders that the jail must show, read-only */
    struct strings sources;     /* likewise, but a user's work in progress: editable installs */
    struct strings libraries;   /* where its packages are, in the order they are searched */
    struct strings environment; /* NAME=VALUE */
    char *python_version;       /* as "3.12"; NULL unless it is a Python laid out as usual */
};

/* `program` is an absolute path, or a name to look up on PATH. */
int installation_find(const char *program, struct installation *found, struct error *err);
void installation_free(struct installation *installation);

/* Adds to `folders` if the path exists and is not private. Returns whether the jail will see it. */
bool installation_show(struct installation *installation, const char *path);

/* Adds the prefix of a folder of programs, if it has one. Returns whether it did. */
bool installation_add_prefix(struct installation *installation, const char *bin);

/* Whether every jail has this path already. */
bool path_is_system(const char *path);
