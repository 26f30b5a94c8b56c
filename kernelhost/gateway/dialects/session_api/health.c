/* Whether the server is alive, and whether it could start a session now. */
#include <sys/statvfs.h>

#include "kernelhost/gateway/access/tenant.h"
#include "kernelhost/gateway/dialects/session_api/api.h"
#include "kernelhost/gateway/sessions/warm_pool.h"
#include "kernelhost/privileged/launcher.h"
#include "kernelhost/state/directory.h"

#define MIN_FREE_DISK MIB
#define NO_LAUNCHER "no new session can start; restart the server"

struct check {
    struct request *request;
    readiness_known *known;
    int state;
    uint64_t free_disk;
};

static void look_at_disk(void *job)
{
    struct check *check = job;
    struct statvfs disk;
    if (fstatvfs(check->state, &disk) == 0 && !(disk.f_flag & ST_RDONLY) &&
        (disk.f_favail || !disk.f_files))
        check->free_disk = disk.f_bavail * disk.f_frsize;
}

static const char *obstacle(const struct gateway *gateway, uint64_t free_disk, struct error *why)
{
    const char *failure = warm_pool_failure(gateway->stock);
    if (gateway->stopping) {
        error_set(why, "the server is stopping");
        return "stopping";
    }
    if (!launcher_alive(gateway->launcher)) {
        error_set(why, NO_LAUNCHER);
        return "launcher_died";
    }
    if (free_disk < MIN_FREE_DISK) {
        error_set(why, "the state directory's disk is full or read-only");
        return "disk_full";
    }
    if (failure) {
        error_set(why, "the last session did not start: %s", failure);
        return "cannot_start";
    }
    return !gateway->settings->rests_when_full && tenants_have_room(gateway->tenants, why) < 0
               ? "full"
               : NULL;
}

static void on_looked(void *job)
{
    AUTO_FREE struct check *check = job;
    struct readiness readiness = {.free_disk = check->free_disk};
    readiness.reason = obstacle(check->request->gateway, check->free_disk, &readiness.why);
    check->known(check->request, &readiness);
}

void api_check_readiness(struct request *request, readiness_known *known)
{
    struct check *check = xmalloc(sizeof *check);
    *check = (struct check){request, known, request->gateway->state->root};
    job_queue_add(&request->share->short_jobs, look_at_disk, on_looked, check);
}

void api_get_health(struct request *request)
{
    if (launcher_alive(request->gateway->launcher))
        request_reply(request, 200, "application/json", BYTES("{\"status\":\"ok\"}"));
    else
        request_refuse(request, 503, "launcher_died", NO_LAUNCHER);
}

static void reply(struct request *request, const struct readiness *readiness)
{
    if (readiness->reason)
        request_refuse(request, 503, readiness->reason, "%s", readiness->why.text);
    else
        api_get_health(request);
}

void api_get_readiness(struct request *request)
{
    api_check_readiness(request, reply);
}
