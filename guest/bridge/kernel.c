#include "guest/bridge/kernel.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/json_view.h"
#include "base/log.h"

#define CONNECTION_FILE "/tmp/.kernel.json"
#define PLACEHOLDER "{connection_file}"

void kernel_configure(const struct message *configure)
{
    for (struct bytes rest = message_field(configure, "env"), key, value;
         scan_next_member(&rest, &key, &value);) {
        AUTO_FREE char *name = scan_dup(key);
        AUTO_FREE char *text = scan_dup(value);
        if (name && text)
            setenv(name, text, 1);
    }
}

static void write_file(const char *path, int flags, struct bytes content)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);
    if (fd < 0 || file_write_fd(fd, content) < 0)
        log_warning(NULL, "cannot write %s: %s", path, strerror(errno));
}

static _Noreturn void become_kernel(char **argv)
{
    AUTO_STRINGS struct strings filled = {0};
    for (char **word = argv; *word; word++) {
        const char *hole = strstr(*word, PLACEHOLDER);
        if (hole)
            strings_addf(&filled, "%.*s" CONNECTION_FILE "%s", (int)(hole - *word), *word,
                         hole + strlen(PLACEHOLDER));
        else
            strings_add(&filled, *word);
    }
    /* ipykernel interrupts its children only if it leads their group. */
    setsid();
    signal(SIGPIPE, SIG_DFL);
    write_file("/proc/self/oom_score_adj", 0, BYTES("1000"));
    if (filled.count)
        execvp(filled.items[0], filled.items);
    log_error(NULL, "cannot run %s: %s", argv[0], strerror(errno));
    _exit(127);
}

pid_t kernel_spawn(char **argv, const struct connection *connection, struct error *err)
{
    AUTO_BUFFER struct buffer text = {0};
    connection_write(&text, connection);
    write_file(CONNECTION_FILE, O_CREAT | O_TRUNC, buffer_view(&text));
    pid_t kernel = fork();
    if (kernel == 0)
        become_kernel(argv);
    return kernel < 0 ? error_system(err, "cannot start the kernel") : kernel;
}

int kernel_reap(pid_t kernel)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(kernel, &status, 0));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
