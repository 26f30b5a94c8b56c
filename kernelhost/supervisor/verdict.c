#include "kernelhost/supervisor/verdict.h"

#include <inttypes.h>
#include <signal.h>

#include "base/units.h"
#include "sandbox/meter.h"

static const struct {
    const char *name, *status, *ename, *remedy;
} CAUSES[] = {
    [CAUSE_NONE] = {"none", "ok", ""},
    [CAUSE_TIME] = {"timeout", "timeout", "TimeLimitExceeded", "--timeout raises the limit"},
    [CAUSE_MEMORY] = {"memory", "out_of_memory", "MemoryLimitExceeded",
                      "--memory raises the limit"},
    [CAUSE_DISK] = {"disk", "error", "DiskLimitExceeded",
                    "delete files, or raise the limit with --disk"},
    [CAUSE_LIFETIME] = {"lifetime", "timeout", "TimeLimitExceeded", "--lifetime raises the limit"},
    [CAUSE_IDLE] = {"idle", "died", "KernelDied", "--idle-timeout raises the limit"},
    [CAUSE_REST] = {"rest", "died", "KernelDied"},
    [CAUSE_CRASH] = {"died", "died", "KernelDied"},
    [CAUSE_PROTOCOL] = {"protocol", "died", "KernelDied"},
    [CAUSE_START] = {"start_failure", "died", "KernelDied"},
    [CAUSE_RESTART] = {"restart", "died", "KernelDied"},
    [CAUSE_STOP] = {"stop", "died", "KernelDied"},
    [CAUSE_INTERRUPT] = {"interrupt", "interrupted", "KeyboardInterrupt"},
    [CAUSE_CUT_SHORT] = {"interrupt", "interrupted", "KeyboardInterrupt"},
    [CAUSE_CANCEL] = {"cancel", "interrupted", "KeyboardInterrupt"},
    [CAUSE_EXIT] = {"exit", "died", "KernelDied"},
    [CAUSE_UNEXPECTED] = {"unexpected_value", "error", "UnexpectedValue"},
    [CAUSE_HOST] = {"host_failure", "died", "KernelDied"},
    [CAUSE_UNRECORDED] = {"unrecorded", "denied", "NotRecorded"},
    [CAUSE_FULL] = {"disk", "error", "DiskLimitExceeded"},
    [CAUSE_ROOM] = {"restart", "died", "KernelDied"},
    [CAUSE_SILENCE] = {"silence", "error", "NoReply"},
    [CAUSE_OVERLOAD] = {"overload", "denied", "PolicyDenied"},
    [CAUSE_DENIED] = {"denied", "denied", "PolicyDenied"},
    [CAUSE_APPROVAL] = {"approval", "needs_approval", "PolicyDenied"},
    [CAUSE_CONFLICT] = {"conflict", "denied", "PolicyDenied"},
};

static const struct {
    const char *name, *clause;
} STATES[] = {
    [STATE_KEPT] = {"kept", "Your variables are still there"},
    [STATE_ROLLED_BACK] = {"rolled_back", "Your variables are back as they were before this cell"},
    [STATE_LOST] = {"lost", "Your variables are lost, and the kernel starts afresh"},
};

const char *state_name(enum state state)
{
    return STATES[state].name;
}

const char *cause_status(enum cause cause)
{
    return CAUSES[cause].status;
}

const char *cause_ename(enum cause cause)
{
    return CAUSES[cause].ename;
}

const char *cause_name(enum cause cause)
{
    return CAUSES[cause].name;
}

static const char *hedge(unsigned best_effort, enum quota_kind kind)
{
    return best_effort & kind ? " (best effort)" : "";
}

static void add_exit(struct buffer *text, int status)
{
    int number = status - 128;
    if (number > 0 && number < NSIG && sigabbrev_np(number))
        buffer_printf(text, "was ended by SIG%s (%s)", sigabbrev_np(number), sigdescr_np(number));
    else
        buffer_printf(text, "exited with status %d", status);
}

/* Returns whether the variables' fate is worth a second sentence. */
static bool add_cause(struct buffer *text, const struct stop_reason *reason,
                      const struct profile *limits, unsigned best_effort)
{
    const char *how = reason->state == STATE_LOST ? "killed" : "stopped";
    struct quantity used = size_text((uint64_t)reason->used);
    switch (reason->cause) {
    case CAUSE_TIME:
        buffer_printf(text, "The cell was %s after %s, at its time limit of %s", how,
                      duration_text(reason->used).text, duration_text(reason->limit).text);
        return true;
    case CAUSE_MEMORY:
        buffer_printf(text, "The code was %s at %s of its memory limit of %s%s", how, used.text,
                      size_text(limits->quota.memory).text, hedge(best_effort, QUOTA_MEMORY));
        return true;
    case CAUSE_DISK:
        buffer_printf(text, "The code was %s after writing %s, past its disk limit of %s%s", how,
                      used.text, size_text(limits->quota.disk).text,
                      hedge(best_effort, QUOTA_DISK));
        return true;
    case CAUSE_LIFETIME:
        buffer_printf(text, "The kernel was ended at its lifetime of %s",
                      duration_text(reason->limit).text);
        return true;
    case CAUSE_IDLE:
        buffer_printf(text, "The kernel was ended after %s without work",
                      duration_text(limits->idle_timeout).text);
        return true;
    case CAUSE_REST:
        buffer_add_text(text, "The session was put to rest");
        return true;
    case CAUSE_CRASH:
        buffer_add_text(text, "The kernel ");
        add_exit(text, reason->status);
        return true;
    case CAUSE_PROTOCOL:
        buffer_add_text(text, "The kernel was killed for breaking the protocol");
        return true;
    case CAUSE_START:
        buffer_add_text(text, "The kernel could not start");
        if (reason->status) {
            buffer_add_text(text, " and ");
            add_exit(text, reason->status);
        }
        return false;
    case CAUSE_RESTART:
        buffer_add_text(text, "The kernel was restarted");
        return true;
    case CAUSE_STOP:
        buffer_add_text(text, "The session was stopped, and its variables are lost");
        return false;
    case CAUSE_INTERRUPT:
        buffer_add_text(text, "The cell was interrupted before it began");
        return false;
    case CAUSE_CUT_SHORT:
        buffer_add_text(text, "The cell was interrupted; some or all of it may have run");
        return false;
    case CAUSE_CANCEL:
        buffer_add_text(text, "The cell was cancelled while it ran");
        return true;
    case CAUSE_EXIT:
        buffer_add_text(text, "The kernel exited, as the code asked");
        return true;
    case CAUSE_UNEXPECTED:
        return reason->state != STATE_KEPT;
    case CAUSE_HOST:
        buffer_add_text(text, "The session ended through no fault of its code");
        return true;
    case CAUSE_UNRECORDED:
        buffer_add_text(text, "Nothing was run, because the server could not record it");
        return false;
    case CAUSE_FULL:
        buffer_add_text(text, "The kernel was restarted to close its workspace to writing");
        return true;
    case CAUSE_ROOM:
        buffer_add_text(
            text,
            "The workspace has room again, and the kernel was restarted to open it to writing");
        return true;
    case CAUSE_SILENCE:
        buffer_add_text(text, "The kernel finished with this request without answering it");
        return false;
    case CAUSE_OVERLOAD:
        buffer_add_text(text, "Too many requests are waiting; send this one when some have ended");
        return false;
    default:
        return false; /* the detail says it all */
    }
}

char *stop_reason_text(const struct stop_reason *reason, const struct profile *limits,
                       unsigned best_effort)
{
    struct buffer text = {0};
    bool with_state = add_cause(&text, reason, limits, best_effort);
    if (reason->detail.text[0])
        buffer_printf(&text, "%s%s", text.size ? ": " : "", reason->detail.text);
    if (text.size && !strchr(".?!", text.data[text.size - 1]))
        buffer_add_char(&text, '.');
    if (reason->cause == CAUSE_APPROVAL)
        buffer_printf(&text, " The cell is held for approval %s.", reason->approval.text);
    const char *remedy = CAUSES[reason->cause].remedy;
    if (with_state)
        buffer_printf(&text, " %s%s%s.", STATES[reason->state].clause, remedy ? "; " : "",
                      remedy ? remedy : "");
    return buffer_take(&text);
}

char *workspace_full_text(uint64_t size, const struct profile *limits)
{
    return xasprintf(
        "The workspace holds %s, over twice its disk limit of %s, so for now its files "
        "can only be read and deleted. Delete some; --disk raises the limit.",
        size_text(size).text, size_text(limits->quota.disk).text);
}

char *limits_met_text(unsigned events, const struct profile *limits, unsigned best_effort)
{
    struct buffer text = {0};
    if (events & METER_MEMORY_KILLED)
        buffer_printf(&text,
                      " A process was killed at the memory limit of %s%s; --memory raises it.",
                      size_text(limits->quota.memory).text, hedge(best_effort, QUOTA_MEMORY));
    if (events & METER_PIDS_REFUSED)
        buffer_printf(&text,
                      " The limit of %" PRIu64 " processes and threads%s was reached; --pids "
                      "raises it.",
                      limits->quota.pids, hedge(best_effort, QUOTA_PIDS));
    if (events & (METER_DISK_FULL | METER_DISK_OVER))
        buffer_printf(&text, " The disk limit of %s was reached; %s.",
                      size_text(limits->quota.disk).text, CAUSES[CAUSE_DISK].remedy);
    buffer_drop_front(&text, 1);
    return text.data;
}
