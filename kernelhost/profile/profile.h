/* A profile: the options that shape a session. Zero and NULL mean "none". It owns its strings. */
#pragma once

#include "base/strings.h"
#include "sandbox/quota.h"

#define PROFILE_MAX_DATASETS 64

struct dataset {
    char *name;
    char *path;  /* absolute, on the host */
    char *named; /* the same before links were followed */
};

struct profile {
    char *name;
    char *python;
    char *kernel;
    struct dataset *datasets;
    size_t dataset_count;
    char *workspace;
    char *tenant_folder; /* absolute, with {tenant} and {profile} still in it; need not exist */
    char *cgroup;
    struct quota quota;
    bool disk_spares_workspace; /* the default on a user's own folder */
    uint64_t snapshot_disk;
    bool snapshot_disk_named;
    uint64_t max_output;
    double timeout;
    double idle_timeout;
    double lifetime;
    bool hibernate; /* never with a kernelspec */
    bool hibernate_named;
    struct strings env;     /* NAME=VALUE */
    struct strings secrets; /* NAME=VALUE */
    struct strings allowed_hosts;
    struct strings preload;
    bool preload_named; /* else they are the default, and need not be installed */
    char *prepare;      /* a Python file on the host */
    bool rescue;
    char *policy;
    struct strings denied_imports;
    uint64_t max_failures;
    struct strings exports;
    bool seeded;
    uint64_t seed;
    bool allow_connections; /* a server may hand out ZeroMQ connection files */
    char *wheels;
    char *pin;    /* a digest, or a file that holds one */
    char *config; /* the file that all this came from */

    /* Set before profile_load by a command that starts no session: secrets need not be set. */
    bool defers_secrets;
};

void profile_free(struct profile *profile);

/* Borrowed, or NULL. */
struct dataset *profile_dataset(const struct profile *profile, const char *name);

/* For lists of NAME=VALUE. Setting replaces an earlier value; getting borrows, or gives NULL. */
void variables_set(struct strings *list, const char *name, const char *value);
const char *variables_get(const struct strings *list, const char *name);
