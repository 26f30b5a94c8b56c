/* The gateway's HTTP server for one person's browser: on loopback, and behind a token of its own.
 */
#pragma once

#include "kernelhost/gateway/http/request.h"

struct local_server;

#define AUTO_LOCAL_SERVER AUTO(local_server_close)

/* Binds the port, and reads nothing yet. */
struct local_server *local_server_open(const char *listen, struct error *err);
void local_server_close(struct local_server **server);

/* `state` becomes each request's dialect_state. Every route must finish its request at once. */
int local_server_start(struct local_server *server, const struct dialect *dialect, void *state,
                       struct error *err);

/* With the token. */
const char *local_server_url(const struct local_server *server);

/* Returns at SIGINT or SIGTERM. */
void local_server_run(struct local_server *server);
