/*
 * Watches one jail's use of its quotas, from outside and without privilege. The jail's maker
 * exports a ticket and descriptors; another process opens the meter from them. It does no periodic
 * work while the jail is idle, except where a quota can only be enforced by polling.
 */
#pragma once

#include "sandbox/file_index.h"
#include "sandbox/jail.h"
#include "sandbox/process_list.h"

/* Plain data, sent as it is. */
struct meter_ticket {
    struct quota quota;
    unsigned best_effort; /* quota_kind flags; has QUOTA_DISK if a workspace must be scanned */
    unsigned sources;     /* which descriptors come with it */
    int cgroup_version;
    bool counts_whole_workspace;
};

struct usage {
    uint64_t memory;      /* not counting cache that can be dropped */
    uint64_t peak_memory; /* since the last cell began */
    double cpu_seconds;
    uint64_t pids;
    uint64_t disk;
};

/* Flags for what has happened since the last check. */
enum meter_event {
    METER_MEMORY_NEAR = 1 << 0,   /* grew close to the limit; raised again only by more growth */
    METER_MEMORY_KILLED = 1 << 1, /* Linux killed some process for it */
    METER_MEMORY_OVER = 1 << 2,   /* past a limit that only the caller can enforce, by killing */
    METER_PIDS_REFUSED = 1 << 3,
    METER_DISK_FULL = 1 << 4, /* scratch space is full, so writes fail by themselves */
    METER_DISK_OVER = 1 << 5, /* the workspace grew past the quota; raised again by more growth */
    METER_COUNT_DELETED = 1 << 6, /* it is time for jail_deleted_bytes and meter_set_deleted */
};

/* The caller owns the descriptors. */
int jail_export_meter(const struct jail *jail, struct meter_ticket *ticket, struct descriptors *fds,
                      struct error *err);

/* Of deleted workspace files that the jail holds open or mapped, which only its maker can see. */
uint64_t jail_deleted_bytes(const struct jail *jail);

struct process_list jail_count_processes(const struct jail *jail, bool careful);

struct meter;

/* Takes the descriptors. It goes on working, for a last check, after the jail's processes die. */
struct meter *meter_open(const struct meter_ticket *ticket, struct descriptors *fds,
                         struct error *err);
void meter_close(struct meter **meter);

/* For a meter whose process may not read the jail's /proc. `count` gets jail_count_processes. */
typedef struct process_list process_counter(void *context, bool careful);
void meter_count_with(struct meter *meter, process_counter *count, void *context);

/* Readable when meter_check has something to look at. */
int meter_fd(const struct meter *meter);

/* Says whether code is running, which sets how often the meter polls. Check just before. */
void meter_set_busy(struct meter *meter, bool busy);

void meter_set_deleted(struct meter *meter, uint64_t bytes);

/* Borrowed. NULL unless the workspace counts against a quota. */
struct file_index *meter_files(struct meter *meter);

/* Returns meter_event flags. This and meter_read take microseconds: they run for every cell. */
unsigned meter_check(struct meter *meter);
void meter_read(struct meter *meter, struct usage *usage);
