/* The supervisor's hold on one jail: its link, its log and its meter. */
#pragma once

#include "kernelhost/supervisor/supervisor.h"

enum hold {
    HOLD_CONGESTION = 1 << 0,
    HOLD_SETTLING = 1 << 1,
};

/* Takes the descriptors of a keeper's report. */
int guest_attach(struct supervisor *s, const struct meter_ticket *ticket, struct descriptors *fds,
                 struct error *err);

/* Takes a last look at the meter and the log, and lets go of all three. */
void guest_detach(struct supervisor *s);

/* A host-channel message, if there is a jail. */
void guest_tell(struct supervisor *s, const char *type, struct bytes content);
void guest_configure(struct supervisor *s);

/* The link is not read while any hold is on. */
void guest_hold(struct supervisor *s, enum hold hold, bool on);

struct usage guest_usage(struct supervisor *s);
void guest_set_busy(struct supervisor *s, bool busy);

/* Sets aside what happened while idle, and returns the usage to count the cell's from. */
struct usage guest_begin_cell(struct supervisor *s);

/* The meter_event flags since the last call. */
unsigned guest_take_events(struct supervisor *s);

/* The last line that the jail wrote to its log, which the caller frees. */
char *guest_last_words(const struct supervisor *s);
