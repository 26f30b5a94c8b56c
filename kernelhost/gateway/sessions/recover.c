/* Finding, at the start, the sessions that an earlier gateway left. Nothing is erased on a guess.
 */
#include "base/file.h"
#include "base/log.h"
#include "kernelhost/gateway/sessions/internal.h"
#include "kernelhost/session/folder.h"
#include "kernelhost/state/directory.h"

/* NULL for a folder that was deleted, or was still in stock. */
static struct gateway_session *recover(struct gateway *gateway, const char *id)
{
    int sessions = gateway->state->sessions;
    struct record record = record_read(sessions, id);
    struct gateway_session *session = session_new(gateway, &record);
    const char *damage = session->record.damage;
    struct error err;
    int socket = session_connect(sessions, id, &err);
    session->cpu.inherited = socket >= 0;
    if (socket >= 0)
        session_adopt(session, socket);
    if (damage && record_folder_is_waste(sessions, id)) {
        session_erase(session, NULL, NULL);
        return NULL;
    }
    if (damage)
        log_error(id, "%s; the session is out of use, and its folder is left as it is", damage);
    else
        record_note_owner(sessions, &session->record);
    session->last_activity = record_last_used(sessions, &session->record);
    return session;
}

static int compare_ages(const void *a, const void *b)
{
    double first = (*(struct gateway_session *const *)a)->record.created;
    double second = (*(struct gateway_session *const *)b)->record.created;
    return (first > second) - (first < second);
}

int sessions_recover(struct gateway *gateway, struct gateway_session ***found, size_t *count,
                     struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    if (file_list(gateway->state->sessions, ".", &ids, err) < 0)
        return -1;
    *found = xcalloc(ids.count + 1, sizeof(struct gateway_session *));
    *count = 0;
    for (size_t i = 0; i < ids.count; i++)
        if (uuid_valid(ids.items[i]) && ((*found)[*count] = recover(gateway, ids.items[i])))
            ++*count;
    qsort(*found, *count, sizeof(struct gateway_session *), compare_ages);
    return 0;
}
