/*
 * The template is guest/python/kernelhost_engine/template.py, at the far end of one packet socket.
 * Every keeper has a copy of our end, and sends on it a packet that carries a socket for the reply,
 * init's handoff and the way into its jail. Only the launcher reads it, for the template's verdict
 * on its own imports.
 */
#include "kernelhost/privileged/template.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/assets.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/template_process.h"

#define VERDICT_READY 'r'
#define VERDICT_UNFIT 'u' /* it has told a keeper why */
#define FORKED "ok"

#define IMPORT_SECONDS 120
#define MAX_LAST_WORDS 300

struct template
{
    struct sandbox *sandbox;
    const struct resolved_profile *resolved;
    struct warm_process process;
    int socket, output;
    char verdict;
    bool cold;            /* until the environment changes */
    uint64_t environment; /* its stamp when the template was started */
};

struct template *template_new(struct sandbox *sandbox, const struct resolved_profile *resolved)
{
    if (resolved->engine != ENGINE_PYTHON)
        return NULL;
    struct template *template = xmalloc(sizeof *template);
    *template = (struct template){sandbox, resolved, .socket = -1, .output = -1};
    return template;
}

static void stop(struct template *template)
{
    warm_stop(&template->process);
    close_fd(&template->socket);
    close_fd(&template->output);
    template->verdict = 0;
}

void template_free(struct template **variable)
{
    struct template *template = TAKE(*variable);
    if (template)
        stop(template);
    free(template);
}

static uint64_t stamp_with(uint64_t stamp, const char *path)
{
    struct stat status = {0};
    stat(path, &status);
    uint64_t facts[] = {status.st_ino, (uint64_t)status.st_ctim.tv_sec,
                        (uint64_t)status.st_ctim.tv_nsec};
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        stamp = stamp * 1000003 + facts[i];
    return stamp;
}

/* Installing, upgrading or removing a package changes an entry in the folder that holds it. */
static uint64_t stamp_of(const struct installation *installation)
{
    uint64_t stamp = stamp_with(0, installation->program);
    for (size_t i = 0; i < installation->libraries.count; i++)
        stamp = stamp_with(stamp, installation->libraries.items[i]);
    return stamp;
}

static int make_plan(const struct resolved_profile *resolved, struct jail_plan *plan,
                     struct error *err)
{
    const struct profile *profile = resolved->profile;
    if (plan_jail(resolved, &(struct session_mounts){.quota = profile->quota}, plan, err) < 0)
        return -1;
    *APPEND(plan->files, plan->file_count) = (struct jail_file){
        xstrdup(GUEST_FOLDER "/confine.so"), asset_get("guest/confine.so"), 0555};

    /* Imports read variables, so it gets those that every session will have. It gets no secret. */
    for (size_t i = 0; i < profile->env.count; i++) {
        const char *entry = profile->env.items[i];
        AUTO_FREE char *name = xstrndup(entry, strcspn(entry, "="));
        variables_set(&plan->environment, name, entry + strlen(name) + 1);
    }

    strings_free(&plan->argv);
    strings_add(&plan->argv, resolved->installation.program);
    strings_add(&plan->argv, GUEST_FOLDER "/python/start.py");
    strings_add(&plan->argv, "template");
    /* A question mark lets a module be missing. */
    for (size_t i = 0; i < profile->preload.count; i++)
        strings_addf(&plan->argv, "%s%s", profile->preload_named ? "" : "?",
                     profile->preload.items[i]);
    return 0;
}

static int start(struct template *template, struct error *err)
{
    AUTO(jail_plan_free) struct jail_plan plan = {0};
    if (make_plan(template->resolved, &plan, err) < 0)
        return -1;
    int pair[2];
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    template->output = memfd_create("template", MFD_CLOEXEC);
    if (nothing < 0 || template->output < 0 || packet_pair(pair) < 0)
        return error_system(err, "cannot make its descriptors");
    template->socket = pair[0];
    AUTO_CLOSE int theirs = pair[1];
    struct descriptors fds = {{nothing, template->output, template->output, theirs}, 4};
    return warm_start(template->sandbox, &plan, &fds, &template->process, err);
}

static void log_death(const struct template *template, const char *consequence)
{
    char tail[MAX_LAST_WORDS];
    off_t size = lseek(template->output, 0, SEEK_END);
    ssize_t got = pread(template->output, tail, sizeof tail, MAX(size - (off_t)sizeof tail, 0));
    struct bytes text = bytes_trim((struct bytes){tail, (size_t)MAX(got, 0)}), line = text;
    while (bytes_split(&text, '\n', &line))
        continue;
    log_warning(template->resolved->profile->name, "the template died%s%.*s; %s",
                line.size ? " saying: " : "", BYTES_ARG(line), consequence);
}

/* Deals with a template that has ended. */
static void look_in_on(struct template *template)
{
    struct pollfd end = {template->process.pidfd, POLLIN, 0};
    bool ended = poll(&end, 1, 0) > 0;
    /* A socket whose peer left packets unread reports that once, ahead of what it holds. */
    while (!template->verdict && recv(template->socket, &template->verdict, 1, MSG_DONTWAIT) < 0 &&
           errno == ECONNRESET)
        continue;
    if (!ended && template->verdict != VERDICT_UNFIT)
        return;
    template->cold = template->verdict != VERDICT_READY;
    if (template->verdict != VERDICT_UNFIT)
        log_death(template, template->cold ? "sessions start cold" : "starting another");
    stop(template);
}

int template_connect(struct template *template)
{
    const char *name = template->resolved->profile->name;
    uint64_t environment = stamp_of(&template->resolved->installation);
    if (environment != template->environment) {
        if (template->socket >= 0)
            log_info(name, "the Python environment changed; starting a new template");
        stop(template);
        template->environment = environment;
        template->cold = false;
    }
    if (template->socket >= 0)
        look_in_on(template);

    struct error err;
    if (template->socket < 0 && !template->cold && start(template, &err) < 0) {
        log_warning(name, "cannot start a template, so sessions start cold: %s", err.text);
        stop(template);
        template->cold = true;
    }
    return template->cold ? -1 : fcntl(template->socket, F_DUPFD_CLOEXEC, 0);
}

/* Returns the socket on which the reply will come. */
static int send_request(int socket, const struct jail *jail, int handoff, struct error *err)
{
    int pair[2];
    if (packet_pair(pair) < 0)
        return error_system(err, "cannot make a socket");
    AUTO_CLOSE int reply = pair[0];
    AUTO(descriptors_close) struct descriptors fds = {{pair[1]}, 1};
    int copy = fcntl(handoff, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return error_system(err, "cannot copy a descriptor");
    descriptors_add(&fds, copy);
    if (warm_export_entry(jail, &fds, err) < 0)
        return -1;
    if (packet_send(socket, "", 1, &fds) < 0)
        return error_system(err, "the template is gone");
    return take_fd(&reply);
}

int template_fork(int socket, const struct jail *jail, int handoff, struct error *err)
{
    AUTO_CLOSE int reply = send_request(socket, jail, handoff, err);
    if (reply < 0)
        return -1;
    struct pollfd answered = {reply, POLLIN, 0};
    if (TEMP_FAILURE_RETRY(poll(&answered, 1, IMPORT_SECONDS * 1000)) <= 0)
        return error_set(err, "the template did not answer in %d s; check --preload",
                         IMPORT_SECONDS);
    /* The fork closes this socket before it takes a cell, so the words are the template's own. */
    char text[sizeof err->text] = "";
    if (recv(reply, text, sizeof text - 1, 0) <= 0)
        return error_set(err, "the template ended");
    return same(text, FORKED) ? 0 : error_set(err, "%s", text);
}
