/* The supervisor's hold on one jail: its link, its log and its meter. */
#pragma once

#include "kernelhost/supervisor/supervisor.h"

enum hold {
    HOLD_CONGESTION = 1 << 0,
    HOLD_SETTLING = 1 << 1,
};

/* Takes the descriptors of a keeper's report. */
int jail_link_attach(struct supervisor *s, const struct meter_ticket *ticket,
                     struct descriptors *fds, struct error *err);

/* Takes a last look at the meter and the log, and lets go of all three. */
void jail_link_detach(struct supervisor *s);

/* A host-channel message, if there is a jail. */
void jail_link_tell(struct supervisor *s, const char *type, struct bytes content);
void jail_link_configure(struct supervisor *s);

/* The link is not read while any hold is on. */
void jail_link_hold(struct supervisor *s, enum hold hold, bool on);

struct usage jail_link_usage(struct supervisor *s);
void jail_link_set_busy(struct supervisor *s, bool busy);

/* Sets aside what happened while idle, and returns the usage to count the cell's from. */
struct usage jail_link_begin_cell(struct supervisor *s);

/* The meter_event flags since the last call. */
unsigned jail_link_take_events(struct supervisor *s);

/* The last line that the jail wrote to its log, which the caller frees. */
char *jail_link_last_words(const struct supervisor *s);
