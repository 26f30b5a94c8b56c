/* Who is calling, whether they may, and the record of how each request ended. */
#pragma once

#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/access/token_set.h"
#include "kernelhost/gateway/http/server.h"
#include "kernelhost/state/audit.h"

/* All borrowed. */
struct admission {
    struct tokens *tokens;
    struct tenants *tenants;
    struct audit *audit;
};

/* For an HTTP server whose owner is a struct admission. */
extern const struct http_handlers ADMISSION_HANDLERS;
