/* The supervisor's hold on one jail: its link, its log and its meter. */
#pragma once

#include "kernelhost/supervisor/supervisor.h"

enum hold {
    HOLD_CONGESTION = 1 << 0,
    HOLD_SETTLING = 1 << 1,
};

/* What a jail has to say. Each gets the supervisor first. */
struct jail_handlers {
    message_sink *message; /* redacted */
    void (*dropped)(struct supervisor *s, struct bytes reason);
    void (*metered)(struct supervisor *s, unsigned events); /* those that call for no kill */
    void (*egress)(void *s, const char *host, unsigned port, bool allowed);
};

/* Takes the descriptors of a keeper's report. */
int jail_link_attach(struct supervisor *s, const struct meter_ticket *ticket,
                     struct descriptors *fds, struct error *err);

/* Takes a last look at the meter and the log, and lets go of all three. */
void jail_link_detach(struct supervisor *s);

/* A host-channel message, if there is a jail. */
void jail_link_tell(struct supervisor *s, const char *type, struct bytes content);

/* The link is not read while any hold is on. */
void jail_link_hold(struct supervisor *s, enum hold hold, bool on);

struct usage jail_link_usage(struct supervisor *s);
void jail_link_set_busy(struct supervisor *s, bool busy);

/*
 * A kill comes too late to stop a fast writer, so each retry would add to the workspace. Past twice
 * its quota, it therefore gets a jail that can only read and delete there.
 */
bool jail_link_needs_full_jail(const struct supervisor *s);

/* Replaces a jail of the wrong kind. Sets aside what happened while idle, and returns the usage to
 * count the cell's from. */
struct usage jail_link_begin_cell(struct supervisor *s);

/* The meter_event flags since the last call. */
unsigned jail_link_take_events(struct supervisor *s);

/* Whatever the jail makes us log comes out of one allowance. False once that is spent. */
bool jail_link_log(struct supervisor *s, struct bytes line);

/* The last line that the jail wrote to its log, borrowed. */
struct bytes jail_link_last_words(const struct supervisor *s);

/* Makes a jail's words fit to stand in a sentence of ours: redacted, plain and short. */
void jail_link_quote(const struct supervisor *s, struct bytes words, struct error *detail);
