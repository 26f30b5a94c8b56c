/* The live set of tokens, kept equal to its folders by inotify. */
#include <fcntl.h>
#include <openssl/crypto.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "kernelhost/state/token.h"

/* Timers run on the monotonic clock, and expiry on the wall's. */
#define MAX_SLEEP 60.0

/* A Kubernetes Secret gains a key as a new symbolic link, which only IN_CREATE reports. */
#define CHANGES (IN_CREATE | IN_MOVE | IN_DELETE | IN_CLOSE_WRITE)
#define CANNOT_WATCH "cannot watch the tokens; check the limits in /proc/sys/fs/inotify"

struct tokens {
    int *folders;
    size_t folder_count;
    int changes;
    struct event *changed, *review;
    token_ended_fn *ended;
    void *context;
    bool stale;
    struct token **all;
    size_t count;
};

static bool is_valid(const struct token *token)
{
    return !token->revoked && !(token->expires > 0 && token->expires <= clock_wall());
}

static struct token *by_id(const struct tokens *tokens, const char *id)
{
    for (size_t i = 0; i < tokens->count; i++)
        if (same(tokens->all[i]->id, id) && is_valid(tokens->all[i]))
            return tokens->all[i];
    return NULL;
}

/* Adds to `ids` those in the folder, and to the set the tokens that it lacks. */
static int load(struct tokens *tokens, int folder, struct strings *ids, struct error *err)
{
    size_t first = ids->count;
    if (token_list(folder, ids, err) < 0)
        return -1;
    for (size_t i = first; i < ids->count; i++) {
        if (by_id(tokens, ids->items[i]))
            continue;
        struct token *token = token_read(folder, ids->items[i], err);
        if (!token && (err->number == EMFILE || err->number == ENFILE || err->number == ENOMEM))
            return -1;
        if (!token)
            log_warning("tokens", "%s", err->text);
        else if (is_valid(token))
            *APPEND(tokens->all, tokens->count) = TAKE(token);
        token_release(&token);
    }
    return 0;
}

static int reload(struct tokens *tokens, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    event_active(tokens->review, EV_TIMEOUT, 0);
    for (size_t i = 0; i < tokens->folder_count; i++)
        if (load(tokens, tokens->folders[i], &ids, err) < 0)
            return -1;
    for (size_t i = 0; i < tokens->count; i++)
        if (!strings_contain(&ids, tokens->all[i]->id))
            tokens->all[i]->revoked = true;
    return 0;
}

/* False while the set may be out of date, which must admit nobody. */
static bool catch_up(struct tokens *tokens)
{
    char events[4 * KIB];
    while (read(tokens->changes, events, sizeof events) > 0)
        tokens->stale = true;
    struct error err;
    if (tokens->stale && reload(tokens, &err) < 0)
        log_error("tokens", "%s", err.text);
    else
        tokens->stale = false;
    return !tokens->stale;
}

static void on_changed(UNUSED int fd, UNUSED short what, void *tokens)
{
    catch_up(tokens);
}

static void on_review(UNUSED int fd, UNUSED short what, void *argument)
{
    struct tokens *tokens = argument;
    double next = 0;
    for (size_t i = 0; i < tokens->count;) {
        struct token *token = tokens->all[i];
        if (is_valid(token)) {
            if (token->expires > 0 && (next == 0 || token->expires < next))
                next = token->expires;
            i++;
            continue;
        }
        token->revoked = true;
        tokens->all[i] = tokens->all[--tokens->count];
        tokens->ended(tokens->context, token);
        token_release(&token);
    }
    if (next > 0)
        timer_start(tokens->review, MIN(next - clock_wall(), MAX_SLEEP));
}

struct tokens *tokens_new(struct event_base *loop, token_ended_fn *ended, void *context,
                          struct error *err)
{
    int changes = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (changes < 0) {
        error_system(err, CANNOT_WATCH);
        return NULL;
    }
    struct tokens *tokens = xmalloc(sizeof *tokens);
    *tokens = (struct tokens){
        .changes = changes,
        .changed = event_new(loop, changes, EV_READ | EV_PERSIST, on_changed, tokens),
        .review = evtimer_new(loop, on_review, tokens),
        .ended = ended,
        .context = context,
    };
    event_add(tokens->changed, NULL);
    return tokens;
}

int tokens_watch(struct tokens *tokens, int dir, const char *path, struct error *err)
{
    int folder = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        error_system(err, "the server's account cannot open the folder of tokens %s", path);
        error_as(err, ERROR_USAGE);
        return -1;
    }
    *APPEND(tokens->folders, tokens->folder_count) = folder;
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", folder);
    if (inotify_add_watch(tokens->changes, link, CHANGES) < 0)
        return error_system(err, CANNOT_WATCH);
    return reload(tokens, err);
}

void tokens_free(struct tokens **variable)
{
    AUTO_FREE struct tokens *tokens = TAKE(*variable);
    if (!tokens)
        return;
    event_free(tokens->changed);
    event_free(tokens->review);
    close(tokens->changes);
    while (tokens->folder_count)
        close(tokens->folders[--tokens->folder_count]);
    free(tokens->folders);
    while (tokens->count)
        token_release(&tokens->all[--tokens->count]);
    free(tokens->all);
}

struct token *tokens_check(struct tokens *tokens, const char *secret)
{
    if (!secret || !catch_up(tokens))
        return NULL;
    unsigned char hash[TOKEN_HASH_SIZE];
    token_hash(secret, hash);
    struct token *found = NULL;
    for (size_t i = 0; i < tokens->count; i++)
        if (CRYPTO_memcmp(hash, tokens->all[i]->hash, sizeof hash) == 0 && is_valid(tokens->all[i]))
            found = tokens->all[i];
    return found;
}

struct token *tokens_find(struct tokens *tokens, const char *id)
{
    return catch_up(tokens) ? by_id(tokens, id) : NULL;
}
