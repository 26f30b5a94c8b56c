/* Each probe must get through in a free child, and not in a confined one. */
#include "tests/unit/unit.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "sandbox/host_confine.h"

struct ground {
    char path[64];
    int folder;
    pid_t neighbour;
};

typedef bool probe(const struct ground *ground);

static bool reads_a_secret(const struct ground *ground)
{
    return openat(ground->folder, "secret", O_RDONLY) >= 0;
}

static bool plants_a_file(const struct ground *ground)
{
    return openat(ground->folder, "own/../planted", O_WRONLY | O_CREAT, 0600) >= 0;
}

static struct sockaddr_un address_in(const struct ground *ground)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/own/socket", ground->path);
    return address;
}

static bool reaches_a_socket(const struct ground *ground)
{
    struct sockaddr_un address = address_in(ground);
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), &address, sizeof address) == 0;
}

static bool makes_a_tcp_socket(UNUSED const struct ground *ground)
{
    return socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0) >= 0;
}

static bool sends_a_signal(const struct ground *ground)
{
    return kill(ground->neighbour, 0) == 0;
}

static bool aims_signals_by_fcntl(const struct ground *ground)
{
    int pair[2];
    return pipe(pair) == 0 && fcntl(pair[0], F_SETOWN, ground->neighbour) == 0;
}

static bool forks(UNUSED const struct ground *ground)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child > 0 && waitpid(child, NULL, 0) == child;
}

static bool executes(UNUSED const struct ground *ground)
{
    return execl("/bin/true", "true", NULL) == 0;
}

static void *write_own_file(void *ground)
{
    struct error err;
    int folder = ((struct ground *)ground)->folder;
    return file_replace(folder, "own/file", BYTES("x"), 0600, &err) == 0 ? ground : NULL;
}

static bool works_in_a_thread(const struct ground *ground)
{
    pthread_t thread;
    void *result = NULL;
    return pthread_create(&thread, NULL, write_own_file, (void *)ground) == 0 &&
           pthread_join(thread, &result) == 0 && result;
}

static bool gets_through(const struct ground *ground, probe *attempt, bool confined,
                         unsigned abilities)
{
    pid_t child = fork();
    if (child == 0) {
        struct error err;
        struct host_walls *walls = host_walls_new(abilities, &err);
        host_walls_allow(walls, ground->folder, "own", GRANT_ALL);
        _exit(confined && host_walls_enter(walls, &err) < 0 ? 2 : !attempt(ground));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) < 2);
    return status == 0;
}

static int set_up(void **state)
{
    static struct ground ground = {"/tmp/kernelhost-walls-XXXXXX"};
    struct error err;
    assert_non_null(mkdtemp(ground.path));
    ground.folder = open(ground.path, O_RDONLY | O_DIRECTORY);
    ground.neighbour = getpid();
    assert_int_equal(file_make_folders(ground.folder, "own", 0700, &err), 0);
    assert_int_equal(file_replace(ground.folder, "secret", BYTES("x"), 0600, &err), 0);
    struct sockaddr_un address = address_in(&ground);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    *state = &ground;
    return bind(listener, &address, sizeof address) ?: listen(listener, 8);
}

static int tear_down(void **state)
{
    static const char *const MADE[] = {"own/file", "own/socket", "secret", "planted"};
    const struct ground *ground = *state;
    for (size_t i = 0; i < COUNT_OF(MADE); i++)
        unlinkat(ground->folder, MADE[i], 0);
    return unlinkat(ground->folder, "own", AT_REMOVEDIR) ?: rmdir(ground->path);
}

TEST(each_ability_is_there_only_if_asked_for)
{
    static const struct {
        probe *attempt;
        unsigned ability;
    } CASES[] = {
        {reaches_a_socket, HOST_UNIX_SOCKETS},
        {makes_a_tcp_socket, HOST_NETWORK},
        {sends_a_signal, HOST_CHILDREN},
        {forks, HOST_CHILDREN},
        {aims_signals_by_fcntl},
        {executes},
    };
    const unsigned all = HOST_NETWORK | HOST_NAMES | HOST_UNIX_SOCKETS | HOST_CHILDREN;
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_true(gets_through(*state, CASES[i].attempt, !!CASES[i].ability, CASES[i].ability));
        assert_false(gets_through(*state, CASES[i].attempt, true, all & ~CASES[i].ability));
    }
}

TEST(only_allowed_files_can_be_opened)
{
    static probe *const PROBES[] = {reads_a_secret, plants_a_file};
    assert_true(gets_through(*state, works_in_a_thread, true, 0));
    if (!landlock_abi()) {
        print_message("this Linux has no Landlock\n");
        skip();
    }
    for (size_t i = 0; i < COUNT_OF(PROBES); i++) {
        assert_true(gets_through(*state, PROBES[i], false, 0));
        assert_false(gets_through(*state, PROBES[i], true, HOST_NAMES));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_ability_is_there_only_if_asked_for),
        cmocka_unit_test(only_allowed_files_can_be_opened),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
