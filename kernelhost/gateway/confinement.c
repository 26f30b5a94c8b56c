#include "kernelhost/gateway/confinement.h"

#include "base/file.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/state/directory.h"
#include "sandbox/host_confine.h"

/* Landlock holds on to a file and not to its name, so one that may be replaced needs its folder. */
static void allow_beside(struct host_walls *walls, const char *path, enum landlock_grant grant)
{
    AUTO_FREE char *parent = path_parent(path);
    host_walls_allow(walls, AT_FDCWD, same(parent, "/") ? path : parent, grant);
}

/* Receipts hash the datasets and list the packages, and JupyterLab asks for a kernel's logos. */
static void allow_profile(struct host_walls *walls, const struct resolved_profile *resolved)
{
    const struct profile *profile = resolved->profile;
    for (size_t i = 0; i < profile->dataset_count; i++)
        allow_beside(walls, profile->datasets[i].path, GRANT_READ);
    if (profile->prepare)
        allow_beside(walls, profile->prepare, GRANT_READ);
    const struct installation *installation = &resolved->installation;
    host_walls_allow(walls, AT_FDCWD, installation->program, GRANT_READ);
    for (size_t i = 0; i < installation->prefixes.count; i++)
        host_walls_allow(walls, AT_FDCWD, installation->prefixes.items[i], GRANT_READ);
    for (size_t i = 0; i < installation->libraries.count; i++)
        host_walls_allow(walls, AT_FDCWD, installation->libraries.items[i], GRANT_READ);
    AUTO_FREE char *tenants = tenant_folder_root(profile);
    if (tenants)
        host_walls_allow(walls, AT_FDCWD, tenants, GRANT_ALL);
    if (resolved->spec_folder)
        host_walls_allow(walls, AT_FDCWD, resolved->spec_folder, GRANT_READ);
}

int gateway_confine(const struct gateway *gateway, struct error *err)
{
    AUTO_WALLS struct host_walls *walls = host_walls_new(HOST_UNIX_SOCKETS | HOST_NAMES, err);
    if (!walls)
        return -1;
    host_walls_allow(walls, gateway->state->root, ".", GRANT_ALL);
    if (gateway->settings->temporary)
        allow_beside(walls, gateway->state->path, GRANT_REMOVE);
    if (gateway->settings->tokens)
        host_walls_allow(walls, AT_FDCWD, gateway->settings->tokens, GRANT_READ);
    for (size_t i = 0; i < gateway->profile_count; i++)
        allow_profile(walls, gateway->profiles[i]);
    return host_walls_enter(walls, err);
}
