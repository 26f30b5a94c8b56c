/*
 * The template is guest/python/kernelhost_engine/template.py, at the far end of one packet socket.
 * Every keeper has a copy of our end, and sends on it a packet that carries a socket for the reply,
 * init's handoff and the way into its jail. All that comes back on it is the template's verdict on
 * its own imports, which is left there for all to see. A keeper that a ready template does not
 * answer shuts the socket down, which tells the others and the launcher.
 */
#include "kernelhost/privileged/template.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/assets.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/template_process.h"

#define VERDICT_READY 'r'
#define VERDICT_UNFIT 'u' /* its output says why */
#define FORKED "ok"

#define FOR_THE_LOG "kernelhost: " /* begins a line of the template's output */

/* After either, the session starts cold. */
#define IMPORT_SECONDS 60
#define FORK_SECONDS 10

#define MAX_LAST_WORDS 300

struct template
{
    struct sandbox *sandbox;
    const struct resolved_profile *resolved;
    struct warm_process process;
    int socket, output;
    off_t output_seen;
    uint64_t environment; /* its stamp when the template was started */

    /* Until the environment changes. */
    bool cold;
    bool narrow; /* it crashed after its first imports, so the next adds no more */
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
    template->output_seen = 0;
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

/* Without a cgroup, a session is charged for its share of the template's memory. */
static bool has_room_for_more(const struct template *template)
{
    uint64_t limit = template->resolved->profile->quota.memory;
    return !limit || limit >= GIB || !(sandbox_best_effort(template->sandbox) & QUOTA_MEMORY);
}

static int make_plan(const struct template *template, struct jail_plan *plan, struct error *err)
{
    const struct resolved_profile *resolved = template->resolved;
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
    if (!profile->preload_named && !template->narrow && has_room_for_more(template))
        strings_add(&plan->argv, "--common");
    if (profile->for_server)
        strings_add(&plan->argv, "--log-imports");
    return 0;
}

static int start(struct template *template, struct error *err)
{
    AUTO(jail_plan_free) struct jail_plan plan = {0};
    if (make_plan(template, &plan, err) < 0)
        return -1;
    int pair[2];
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    template->output = memfd_create("template", MFD_CLOEXEC);
    if (nothing < 0 || template->output < 0 || packet_pair(pair) < 0)
        return error_system(err, "cannot make its descriptors");
    template->socket = pair[0];
    setsockopt(pair[0], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){FORK_SECONDS},
               sizeof(struct timeval));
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

static void log_output(struct template *template)
{
    char text[4 * KIB];
    off_t size = lseek(template->output, 0, SEEK_CUR);
    off_t from = MAX(template->output_seen, size - (off_t)sizeof text);
    ssize_t got = pread(template->output, text, sizeof text, from);
    template->output_seen = from + MAX(got, 0);
    for (struct bytes rest = {text, (size_t)MAX(got, 0)}, line; bytes_split(&rest, '\n', &line);)
        if (bytes_start_with(line, FOR_THE_LOG))
            log_info(template->resolved->profile->name, "%.*s",
                     BYTES_ARG(bytes_after(line, strlen(FOR_THE_LOG))));
}

/* 0 while it is importing. */
static char verdict_on(int socket)
{
    char verdict = 0;
    /* A socket whose peer left packets unread reports that once, ahead of what it holds. */
    while (recv(socket, &verdict, 1, MSG_DONTWAIT | MSG_PEEK) < 0 && errno == ECONNRESET)
        continue;
    return verdict;
}

/* A template that another has killed would not end that way again, so it is no reason to give up.
 */
static bool was_killed(const siginfo_t *end)
{
    return end->si_code == CLD_KILLED && (end->si_status == SIGKILL || end->si_status == SIGTERM);
}

void template_check(struct template *template)
{
    if (template->socket < 0)
        return;
    log_output(template);
    siginfo_t end = {0};
    waitid(P_PID, (id_t) template->process.pid, &end, WEXITED | WSTOPPED | WNOHANG | WNOWAIT);
    char verdict = verdict_on(template->socket);
    bool given_up = verdict && poll(&(struct pollfd){template->socket, POLLRDHUP, 0}, 1, 0) > 0;
    if (verdict == VERDICT_UNFIT) {
        template->cold = true;
    } else if (end.si_pid && end.si_code != CLD_STOPPED) {
        template->cold = !verdict && !was_killed(&end);
        template->narrow |= !was_killed(&end);
        log_death(template, template->cold ? "sessions start cold" : "starting another");
    } else if (end.si_pid || given_up) {
        log_warning(template->resolved->profile->name, "the template %s; starting another",
                    end.si_pid ? "was stopped" : "does not answer");
    } else {
        return;
    }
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
        template->cold = template->narrow = false;
    }
    template_check(template);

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

static int await_reply(int socket, int reply, struct error *err)
{
    struct pollfd waits[] = {{reply, POLLIN, 0}, {socket, POLLIN, 0}};
    if (TEMP_FAILURE_RETRY(poll(waits, COUNT_OF(waits), IMPORT_SECONDS * 1000)) <= 0)
        return error_set(err, "the template is still importing after %d s; check --preload",
                         IMPORT_SECONDS);
    if (TEMP_FAILURE_RETRY(poll(waits, 1, FORK_SECONDS * 1000)) > 0)
        return 0;
    shutdown(socket, SHUT_RDWR);
    return error_set(err, "the template did not answer in %d s", FORK_SECONDS);
}

int template_fork(int socket, const struct jail *jail, int handoff, struct error *err)
{
    AUTO_CLOSE int reply = send_request(socket, jail, handoff, err);
    if (reply < 0)
        return -1;
    if (await_reply(socket, reply, err) < 0)
        return -1;
    /* The fork closes this socket before it takes a cell, so the words are the template's own. */
    char text[sizeof err->text] = "";
    if (recv(reply, text, sizeof text - 1, 0) <= 0)
        return error_set(err, "the template ended");
    return same(text, FORKED) ? 0 : error_set(err, "%s", text);
}
