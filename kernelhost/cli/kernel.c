/*
 * `kernelhost kernel`: the process that Jupyter starts, signals and kills. It binds the ports and
 * then only waits, so that a SIGKILL leaves a keeper behind to clean up, and so that as root it
 * reads nothing from a client or a kernel.
 */
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/file.h"
#include "kernelhost/cli/command.h"
#include "kernelhost/privileged/single_session.h"
#include "kernelhost/profile/workspace.h"
#include "kernelhost/remote/kernel.h"
#include "protocol/frame.h"
#include "sandbox/linux.h"

struct arguments {
    const char *connection_file;
    struct remote_options remote;
};

static const struct flag FLAGS[] = {
    {"connection-file", 'f', FLAG_TEXT, offsetof(struct arguments, connection_file), "FILE",
     "the ports and keys, from Jupyter"},
    {"server", 0, FLAG_TEXT, offsetof(struct arguments, remote.server), "URL",
     "run on that kernelhost server, with the token in KERNELHOST_TOKEN"},
    {"session", 0, FLAG_TEXT, offsetof(struct arguments, remote.session), "NAME",
     "with --server: attach to this session, and leave it running afterwards"},
    {0},
};

static int kernel_main(int argc, char **argv);

COMMAND(kernel) = {
    .name = "kernel",
    .main = kernel_main,
    .summary = "be a Jupyter kernel; this is what a kernelspec starts",
    .usage = "[OPTIONS] -f CONNECTION_FILE\n--server URL [--session NAME] -f CONNECTION_FILE",
    .description =
        "Runs a kernel in a jail and serves Jupyter's channels for it. If the jail cannot "
        "start, it stays up and answers each cell with the reason. `kernelhost install` "
        "writes the kernelspec.",
    .flags = FLAGS,
    .use = USE_PERSONAL,
    .started_by_clients = true,
};

static int block_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

/* A kernel should not outlive the Jupyter server that started it. */
static int watch_jupyter(void)
{
    const char *text = getenv("JPY_PARENT_PID");
    pid_t pid = text ? (pid_t)strtol(text, NULL, 10) : 0;
    return pid > 1 ? linux_pidfd_open(pid) : -1;
}

static void interrupt(const struct session *session)
{
    if (session->socket < 0) {
        kill(session->keeper, SIGINT);
        return;
    }
    AUTO_MESSAGE struct message *message =
        message_make(CHANNEL_HOST, "interrupt", "", NULL, BYTES("{}"));
    AUTO_BUFFER struct buffer frame = {0};
    frame_encode(&frame, message);
    file_write_fd(session->socket, buffer_view(&frame));
}

/* Passes interrupts on until the session ends, or until we are told to end it. */
static int attend(struct session *session, int signals)
{
    AUTO_CLOSE int child = linux_pidfd_open(session->keeper);
    AUTO_CLOSE int jupyter = watch_jupyter();
    struct pollfd watched[] = {{signals, POLLIN, 0}, {child, POLLIN, 0}, {jupyter, POLLIN, 0}};
    struct signalfd_siginfo caught;
    malloc_trim(0);
    while (TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), -1)) > 0 && watched[0].revents &&
           read(signals, &caught, sizeof caught) > 0 && caught.ssi_signo == SIGINT)
        interrupt(session);
    if (session->socket < 0)
        kill(session->keeper, SIGTERM);
    close_fd(&session->socket);
    return session_wait(session);
}

/* The relay gives up root, and we need it to remove the socket files; so it is a child. */
static int start_remote(struct zeromq_binding *binding, const struct remote_options *options,
                        struct session *relay, struct error *err)
{
    *relay = (struct session){.socket = -1, .keeper = fork()};
    if (relay->keeper != 0)
        return relay->keeper < 0 ? error_system(err, "cannot start the relay") : 0;
    sigset_t none;
    sigemptyset(&none);
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGINT, SIG_IGN);
    sigprocmask(SIG_SETMASK, &none, NULL);
    bool restarting = false;
    if (remote_kernel_run(binding, options, &restarting, err) < 0)
        _exit(error_report(err));
    _exit(restarting ? SESSION_RESTARTING : 0);
}

/* `failure` is what is already known to be wrong, or NULL. */
static int start_local(struct zeromq_binding *binding, const struct choices *choices,
                       const struct error *failure, struct session *session, struct error *err)
{
    AUTO_PROFILE struct profile profile = {0};
    AUTO(resolved_profile_free) struct resolved_profile *resolved = NULL;
    struct workspace_choice place = {0};
    struct error problem;
    if (!failure && (profile_load(choices, USE_PERSONAL, &profile, &problem) < 0 ||
                     place_workspace(&profile, ".", &place, &problem) < 0 ||
                     !(resolved = profile_resolve(&profile, &problem))))
        failure = &problem;

    struct session_setup setup = {resolved, place.workspace, place.notice, .binding = binding,
                                  .failure = failure};
    const char *notebook = getenv("JPY_SESSION_NAME");
    if (notebook)
        strings_addf(&setup.env, "JPY_SESSION_NAME=%s", notebook);
    int result = session_start(&setup, session, err);
    strings_free(&setup.env);
    free(place.workspace);
    free(place.notice);
    return result;
}

static int check_remote(const struct remote_options *remote, const struct choices *choices,
                        struct error *err)
{
    if (remote->session && !remote->server)
        return error_usage(err, "--session needs --server");
    if (remote->server && json_object_size(choices->options))
        return error_usage(err,
                           "--%s has no effect with --server; choose one of the server's "
                           "profiles with --profile",
                           json_object_iter_key(json_object_iter(choices->options)));
    return 0;
}

static int kernel_main(int argc, char **argv)
{
    /* Jupyter interrupts before every shutdown, which may be at any moment. */
    AUTO_CLOSE int signals = block_signals();
    struct arguments arguments = {0};
    AUTO_CHOICES struct choices choices = {0};
    struct error bad_usage, err;
    bool usable =
        command_parse(&kernel_command, argc, argv, &arguments, &choices, &bad_usage) == 0 &&
        check_remote(&arguments.remote, &choices, &bad_usage) == 0;
    if (!arguments.connection_file) {
        if (usable)
            error_usage(&bad_usage, "-f CONNECTION_FILE is missing. Jupyter starts this command; "
                                    "`kernelhost install` tells it how");
        return error_report(&bad_usage);
    }
    AUTO(binding_free)
    struct zeromq_binding *binding = binding_from_file(arguments.connection_file, &err);
    if (!binding)
        return error_report(&err);

    struct session session;
    arguments.remote.profile = choices.profile;
    int started = usable && arguments.remote.server
                      ? start_remote(binding, &arguments.remote, &session, &err)
                      : start_local(binding, &choices, usable ? NULL : &bad_usage, &session, &err);
    binding_close(binding);
    int status = started < 0 ? error_report(&err) : attend(&session, signals);
    binding_remove_files(binding, status == SESSION_RESTARTING);
    return status == SESSION_RESTARTING ? 0 : status;
}
