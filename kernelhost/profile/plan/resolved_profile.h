/*
 * A profile resolved against this machine: which kernel runs and what it needs to see. It is made
 * once, and every jail of that profile is planned from it.
 */
#pragma once

#include "kernelhost/profile/installation/installation.h"
#include "kernelhost/profile/profile.h"
#include "sandbox/jail.h"

#define GUEST_FOLDER "/run/kernelhost" /* where the guest assets are, less "guest/" */
#define SNAPSHOTS_FOLDER GUEST_FOLDER "/snapshots"
#define PREPARED_FOLDER GUEST_FOLDER "/prepared"
#define SERVER_WORKSPACE "/mnt/data"
#define JAIL_TMPDIR "/var/tmp" /* where /tmp is watched for saves */
#define JAIL_GIT_CONFIG "/etc/gitconfig"
#define WHEELS_FOLDER "/wheels"
#define PACKAGES_FOLDER ".kernelhost/packages" /* in the workspace: what %pip installs */

enum engine {
    ENGINE_PYTHON,
    ENGINE_BRIDGE,
};

struct resolved_profile {
    const struct profile *profile; /* borrowed */
    enum engine engine;
    char *language;
    char *display_name;
    char *spec_metadata;        /* the kernelspec's, as a JSON object */
    char *spec_folder;          /* which holds its logos; NULL without a kernelspec */
    bool interrupt_by_message;  /* the kernelspec's interrupt_mode */
    struct strings argv;        /* the kernelspec's, or for ENGINE_PYTHON the interpreter alone */
    struct strings environment; /* that the kernelspec asks for */
    struct installation installation;
    struct strings other_kernels; /* LANGUAGE=NAME of those that the Python engine can start */
};

/* Where one session works, and how much of its profile it gets. */
struct session_mounts {
    const char *workspace; /* on the host; NULL for scratch space that goes with the jail */
    const char *target;    /* the workspace's path in the jail */
    struct quota quota;
    uint64_t datasets; /* bit N stands for the profile's Nth */
    bool full;         /* the workspace is far past its quota, so files can only be deleted */
    bool forked;       /* the engine will come from a template */
    const char *snapshots, *prepared; /* folders of images on the host, or NULL */
};

/* Runs nothing of the kernel's outside a jail, and leaves the calling process as it was. */
struct resolved_profile *profile_resolve(const struct profile *profile, struct error *err);
void resolved_profile_free(struct resolved_profile **resolved);

/*
 * Fills in a zeroed plan. Its PID 1 is guest/init, told what to run as
 * docs/internals/session-protocol.md says. The environment has none of the profile's variables or
 * secrets: those go over the link.
 */
int plan_jail(const struct resolved_profile *resolved, const struct session_mounts *mounts,
              struct jail_plan *plan, struct error *err);
