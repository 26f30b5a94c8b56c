/* From what is known of a machine to findings, each with its fix. */
#pragma once

#include "sandbox/jail.h"

/* Plain data, so that a diagnosis can be tested for machines that are not at hand. */
struct machine {
    char release[65];
    char program[1024];
    char core_pattern[256];
    bool is_root;
    bool has_systemd;
    bool in_container;
    bool under_seccomp;
    bool proc_is_masked;
    bool apparmor_restricts;  /* kernel.apparmor_restrict_unprivileged_userns */
    bool namespaces_reserved; /* Debian's kernel.unprivileged_userns_clone is 0 */
    bool namespaces_disabled; /* user.max_user_namespaces is 0 */
};

/* Call it before sandbox_open, which changes what the process sees. */
void machine_inspect(struct machine *machine);

enum finding_status {
    FINDING_OK,
    FINDING_LIMITED, /* jails run, with less than they could have */
    FINDING_FAILED,
};

struct finding {
    const char *topic;
    enum finding_status status;
    char *detail;
    char *fix; /* lines, or NULL */
};

struct diagnosis {
    struct finding *findings;
    size_t count;
};

/* Both fill in a zeroed diagnosis: for a machine that built a jail, and for one that did not. */
void diagnose_working(struct diagnosis *diagnosis, const struct machine *machine,
                      struct sandbox_facts facts);
void diagnose_failure(struct diagnosis *diagnosis, const struct machine *machine,
                      const struct error *failure);
void diagnosis_free(struct diagnosis *diagnosis);
