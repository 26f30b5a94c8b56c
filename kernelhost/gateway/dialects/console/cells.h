#pragma once

#include "kernelhost/gateway/http/request.h"
#include "kernelhost/gateway/sessions/session.h"

/* Finishes the request with {count, cells: [{code, status, wall_ms, error}]}: the newest, last. */
void console_send_cells(struct request *request, const struct gateway_session *session);
