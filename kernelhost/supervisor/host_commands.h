/* What clients ask on the host channel, as docs/internals/session-protocol.md lists it. */
#pragma once

#include "kernelhost/supervisor/clients.h"

void commands_obey(struct client *client, struct message *message);

/* Answers the commands of that type that were waiting for the keeper. `failure` may be NULL. */
void commands_settle(struct supervisor *s, const char *type, const char *failure);
