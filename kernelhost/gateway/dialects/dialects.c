#include "kernelhost/gateway/http/request.h"

extern const struct dialect SESSION_DIALECT, JUPYTER_DIALECT, MCP_DIALECT, E2B_CONTROL_DIALECT,
    E2B_DATA_DIALECT;

const struct dialect *const DIALECTS[] = {
    &SESSION_DIALECT, &JUPYTER_DIALECT, &MCP_DIALECT, &E2B_CONTROL_DIALECT, &E2B_DATA_DIALECT, NULL,
};
