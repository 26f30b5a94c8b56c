/* What the gateway may still do and open once it serves. */
#pragma once

#include "kernelhost/gateway/sessions/context.h"

/* Call it after root is given up, and before the first job starts a thread. */
int gateway_confine(const struct gateway *gateway, struct error *err);
