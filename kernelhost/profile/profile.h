/* A profile: the options that shape a session. Zero and NULL mean "none". It owns its strings. */
#pragma once

#include "base/strings.h"
#include "sandbox/quota.h"

#define PROFILE_MAX_DATASETS 64
#define AUTOMATIC "auto" /* for a folder that place_workspace chooses */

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
    struct strings mounts; /* absolute, as they were named */
    char *workspace;
    char *project; /* a real path, or AUTOMATIC */
    char *home;    /* absolute, as it was named, or AUTOMATIC */
    bool my_settings;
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
    struct strings locale;  /* NAME=VALUE: the user's time zone and language */
    struct strings allowed_hosts;
    struct strings allowed_tcp;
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
    char *expect;           /* a file with a JSON Schema */
    char *wheels;
    char *pin; /* a digest, or a file that holds one */
    bool for_server;
    char *config; /* the file that all this came from */

    /* Set by place_workspace, if at all. */
    char *subfolder;   /* where the kernel starts, relative to the workspace */
    char *home_target; /* the home folder's path in the jail */
    char *user_name;   /* in the jail */

    /* Set before profile_load by a command that starts no session: secrets need not be set. */
    bool defers_secrets;
};

void profile_free(struct profile *profile);

/* Borrowed, or NULL. */
struct dataset *profile_dataset(const struct profile *profile, const char *name);

/* Appends the files that decide what the next jail will be: this program, its settings, the pin. */
void profile_control_files(const struct profile *profile, struct strings *files);

/* For lists of NAME=VALUE. Setting replaces an earlier value; getting borrows, or gives NULL. */
void variables_set(struct strings *list, const char *name, const char *value);
const char *variables_get(const struct strings *list, const char *name);
