#include "kernelhost/supervisor/supervisor.h"

#include <signal.h>
#include <unistd.h>

#include "base/log.h"
#include "base/random.h"
#include "kernelhost/supervisor/approval.h"
#include "kernelhost/supervisor/clients.h"
#include "kernelhost/supervisor/expiry.h"
#include "kernelhost/supervisor/hibernation.h"
#include "kernelhost/supervisor/idempotency.h"
#include "kernelhost/supervisor/keeper_link.h"
#include "kernelhost/supervisor/publish.h"
#include "kernelhost/supervisor/requests.h"
#include "kernelhost/supervisor/transitions.h"

/* As when the machine shuts down. */
static void on_terminate(UNUSED int signal, UNUSED short what, void *owner)
{
    struct supervisor *s = owner;
    struct error busy;
    if (hibernation_rest(s, CAUSE_REST, REST_ALWAYS | REST_EXIT, NULL, &busy) < 0)
        lifecycle_exit(&s->life, CAUSE_REST);
}

int supervisor_set_up(struct supervisor *s, const struct session_config *config, struct error *err)
{
    *s = (struct supervisor){
        .config = config,
        .limits = &config->limits,
        .redactor = redactor_new(&config->limits.secrets),
        .disposable = config->disposable,
        .kernel_session = xstrdup(uuid_new().text),
    };
    TAILQ_INIT(&s->clients);
    TAILQ_INIT(&s->requests);
    if (!(s->loop = event_base_new()))
        return error_system(err, "cannot make an event loop");
    evsignal_add(evsignal_new(s->loop, SIGTERM, on_terminate, s), NULL);
    s->publisher = publisher_new(s);
    s->approvals = approval_new();
    requests_set_up(s);
    expiry_set_up(s);
    keeper_link_set_up(s);
    transitions_set_up(s);
    return hibernation_set_up(s, err) < 0 || idempotency_set_up(s, err) < 0
               ? -1
               : clients_set_up(s, err);
}

int supervisor_run(const struct session_config *config)
{
    struct supervisor s;
    struct error err;
    if (supervisor_set_up(&s, config, &err) < 0) {
        log_error(config->id, "%s", err.text);
        return (int)err.kind;
    }
    if (s.journal)
        journal_sign_in(s.journal); /* while the jail is being built */
    event_base_dispatch(s.loop);
    if (s.journal && !s.disposable)
        journal_sign_out(s.journal);

    /* In this order, a client that sees its socket close can start the session anew at once. */
    hibernation_close(&s);
    journal_close(&s.journal);
    if (supervisor_is_detached(&s))
        close(config->listener);
    clients_close(&s);
    return s.exit_status;
}
