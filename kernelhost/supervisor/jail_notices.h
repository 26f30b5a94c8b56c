/* What a jail says and does on its own account, rather than in answer to a client. */
#pragma once

#include "kernelhost/supervisor/jail_link.h"

extern const struct jail_handlers JAIL_HANDLERS;

/* For a kernel that died with this status: a crash, unless the meter knows better. */
struct stop_reason jail_notices_explain_death(struct supervisor *s, int status, enum state state);
