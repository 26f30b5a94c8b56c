/* How a gateway is run, as opposed to what its sessions are like. */
#pragma once

#include "base/json_tree.h"
#include "base/strings.h"

/* What one tenant, or all of them together, may use. Zero means no limit. */
struct tenant_limits {
    uint64_t sessions; /* that are running */
    uint64_t memory;   /* the sum of their memory limits */
    uint64_t disk;     /* that all sessions take, running or ended */
    double rate;       /* requests a second */
};

struct tenant_settings {
    char *name; /* "*" stands for any tenant that is not named */
    struct tenant_limits allowed;
};

/* Owns its strings. */
struct settings {
    char *listen;   /* HOST:PORT, or NULL for no HTTP at all */
    char *state;    /* NULL for the default */
    bool temporary; /* a private state directory instead, which ends with the process */
    char *first_token;
    char *tokens;         /* a read-only folder of more tokens, or NULL */
    uint64_t host_number; /* among several behind one proxy, or ONLY_HOST */
    char *tls_cert, *tls_key;
    char *base_path;               /* as "/kernels", or NULL */
    struct strings origins;        /* web pages that may call, besides the server's own */
    struct strings hosts;          /* names that the server answers to */
    struct strings librechat_keys; /* each TOKEN_ID:KEY */
    uint64_t max_connections;
    double header_timeout;
    uint64_t stock; /* sessions kept ready for each profile in use */
    double retain;
    double drain; /* how long SIGTERM waits for running cells */
    bool keep_sessions;
    bool rests_when_full; /* the session that has been idle longest, rather than refuse */
    bool log_requests;
    struct tenant_limits overall;
    struct tenant_settings *tenants;
    size_t tenant_count;
};

#define DEFAULT_LISTEN "127.0.0.1:8888"
#define ONLY_HOST UINT64_MAX
#define MAX_HOST_NUMBER 999

/* The defaults, with no listener. */
struct settings settings_default(void);
void settings_free(struct settings *settings);

/* From the configuration file's "server" and "tenants", either of which may be NULL. */
int settings_read_server(struct settings *settings, const json_t *server, struct error *err);
int settings_read_tenants(struct settings *settings, json_t *tenants, struct error *err);

/* Once all is read: refuses what does not go together, and tidies the base path. */
int settings_check(struct settings *settings, struct error *err);
