/* Readers for each kind of option value. Each checks the text and stores it in the profile. */
#pragma once

#include "base/error.h"
#include "kernelhost/profile/profile.h"

struct option_value {
    const char *text; /* with paths already absolute */
    struct profile *profile;
    void *field;
};

typedef int value_reader(const struct option_value *value, struct error *err);

value_reader value_switch, value_hibernate, value_everyday, value_text, value_item;

/* Paths on the host. */
value_reader value_folder, value_file, value_dataset, value_mount, value_project, value_home,
    value_tenant_folder;

/* Limits. Each also takes "none". */
value_reader value_size, value_memory, value_disk, value_snapshot_disk, value_duration, value_count,
    value_cpus;

value_reader value_seed, value_variable, value_secret, value_host, value_tcp, value_modules,
    value_preload;

/* A whole number in plain digits. */
int count_parse(const char *text, uint64_t *count, struct error *err);

/* Whether `name` can name a dataset or a profile, and so be part of a path or a URL. */
bool name_valid(const char *name);
#define NAME_RULE "use up to 64 letters, digits, dots, dashes and underscores"
