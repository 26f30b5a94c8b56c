#include "kernelhost/gateway/access/token_set.h"

#include <czmq.h>
#include <sys/inotify.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "kernelhost/state/session_record.h"

/* Timers run on the monotonic clock, and expiry on the wall's. */
#define MAX_SLEEP 60.0

/* A Kubernetes Secret gains a key as a new symbolic link, which only IN_CREATE reports. */
#define CHANGES (IN_CREATE | IN_MOVE | IN_DELETE | IN_CLOSE_WRITE)
#define CANNOT_WATCH "cannot watch the tokens; check the limits in /proc/sys/fs/inotify"

struct tokens {
    struct event_base *loop;
    int *folders; /* of two files with one id, the earlier folder's counts */
    size_t folder_count;
    int changes;
    struct event *changed;
    token_ended_fn *ended;
    void *context;
    bool stale; /* a change was missed, so every file must be read again */

    /* Of entries. The operator chooses every key, so an unseeded hash will do. */
    zhashx_t *by_id, *by_digest;
    LIST_HEAD(, entry) all; /* also those that have ended and are yet to be announced */
};

struct entry {
    struct tokens *tokens;
    struct token *token;
    char *digest;
    struct event *review;
    LIST_ENTRY(entry) next;
};

static bool is_valid(const struct token *token)
{
    return !token->revoked && !(token->expires > 0 && token->expires <= clock_wall());
}

static char *digest_text(const unsigned char hash[TOKEN_HASH_SIZE])
{
    struct buffer text = {0};
    hex_encode(&text, hash, TOKEN_HASH_SIZE);
    return buffer_take(&text);
}

static void withdraw(struct entry *entry)
{
    struct tokens *tokens = entry->tokens;
    if (entry->token->revoked)
        return;
    entry->token->revoked = true;
    zhashx_delete(tokens->by_id, entry->token->id);
    if (zhashx_lookup(tokens->by_digest, entry->digest) == entry)
        zhashx_delete(tokens->by_digest, entry->digest);
    event_active(entry->review, EV_TIMEOUT, 0);
}

static void entry_free(struct entry *entry)
{
    LIST_REMOVE(entry, next);
    event_free(entry->review);
    token_release(&entry->token);
    free(entry->digest);
    free(entry);
}

static void on_review(UNUSED int fd, UNUSED short what, void *argument)
{
    struct entry *entry = argument;
    if (is_valid(entry->token)) {
        timer_start(entry->review, MIN(entry->token->expires - clock_wall(), MAX_SLEEP));
        return;
    }
    withdraw(entry);
    entry->tokens->ended(entry->tokens->context, entry->token);
    entry_free(entry);
}

/* Takes the token. */
static void enter(struct tokens *tokens, struct token *token)
{
    struct entry *entry = xmalloc(sizeof *entry);
    *entry = (struct entry){tokens, token, digest_text(token->hash),
                            evtimer_new(tokens->loop, on_review, entry)};
    LIST_INSERT_HEAD(&tokens->all, entry, next);
    zhashx_update(tokens->by_id, token->id, entry);
    zhashx_update(tokens->by_digest, entry->digest, entry);
    if (token->expires > 0)
        timer_start(entry->review, MIN(token->expires - clock_wall(), MAX_SLEEP));
}

/* Makes the set agree with the files about one id. It fails only if it cannot tell. */
static int refresh(struct tokens *tokens, const char *id, struct error *err)
{
    AUTO(token_release) struct token *stored = NULL;
    for (size_t i = 0; i < tokens->folder_count && !stored; i++) {
        if ((stored = token_read(tokens->folders[i], id, err)) || err->number == ENOENT)
            continue;
        if (err->number == EMFILE || err->number == ENFILE || err->number == ENOMEM)
            return -1;
        log_warning("tokens", "%s", err->text);
    }
    struct entry *entry = zhashx_lookup(tokens->by_id, id);
    if (entry && stored && token_equal(entry->token, stored))
        return 0;
    if (entry)
        withdraw(entry);
    if (stored && is_valid(stored))
        enter(tokens, TAKE(stored));
    return 0;
}

static int refresh_all(struct tokens *tokens, struct error *err)
{
    AUTO_STRINGS struct strings ids = {0};
    const struct entry *entry;
    LIST_FOREACH (entry, &tokens->all, next)
        strings_add(&ids, entry->token->id);
    for (size_t i = 0; i < tokens->folder_count; i++)
        if (token_list(tokens->folders[i], &ids, err) < 0)
            return -1;
    strings_sort(&ids);
    for (size_t i = 0; i < ids.count; i++)
        if ((i == 0 || !same(ids.items[i], ids.items[i - 1])) &&
            refresh(tokens, ids.items[i], err) < 0)
            return -1;
    return 0;
}

/* Kubernetes changes all of a Secret's files at once, by replacing the link "..data". */
static void take_change(struct tokens *tokens, const struct inotify_event *change)
{
    struct error err;
    if (!change->len || same(change->name, "..data"))
        tokens->stale = true;
    else if (name_allowed(change->name) && !tokens->stale)
        tokens->stale = refresh(tokens, change->name, &err) < 0;
}

/* False while the set may be out of date, which must admit nobody. */
static bool catch_up(struct tokens *tokens)
{
    _Alignas(struct inotify_event) char events[4 * KIB];
    for (ssize_t size; (size = read(tokens->changes, events, sizeof events)) > 0;) {
        for (const char *at = events; at < events + size;) {
            const struct inotify_event *change = (const void *)at;
            take_change(tokens, change);
            at += sizeof *change + change->len;
        }
    }
    struct error err;
    if (tokens->stale && refresh_all(tokens, &err) < 0)
        log_error("tokens", "%s", err.text);
    else
        tokens->stale = false;
    return !tokens->stale;
}

static void on_changed(UNUSED int fd, UNUSED short what, void *tokens)
{
    catch_up(tokens);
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
        .loop = loop,
        .changes = changes,
        .changed = event_new(loop, changes, EV_READ | EV_PERSIST, on_changed, tokens),
        .ended = ended,
        .context = context,
        .by_id = zhashx_new(),
        .by_digest = zhashx_new(),
    };
    event_add(tokens->changed, NULL);
    return tokens;
}

int tokens_watch(struct tokens *tokens, int dir, const char *path, struct error *err)
{
    int folder = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) {
        error_system(err, "the server's account cannot open the folder of tokens %s", path);
        return error_as(err, ERROR_USAGE);
    }
    *APPEND(tokens->folders, tokens->folder_count) = folder;
    AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", folder);
    if (inotify_add_watch(tokens->changes, link, CHANGES) < 0)
        return error_system(err, CANNOT_WATCH);
    return refresh_all(tokens, err);
}

void tokens_free(struct tokens **variable)
{
    AUTO_FREE struct tokens *tokens = TAKE(*variable);
    if (!tokens)
        return;
    event_free(tokens->changed);
    close(tokens->changes);
    while (tokens->folder_count)
        close(tokens->folders[--tokens->folder_count]);
    free(tokens->folders);
    zhashx_destroy(&tokens->by_id);
    zhashx_destroy(&tokens->by_digest);
    for (struct entry *entry = LIST_FIRST(&tokens->all), *following; entry; entry = following) {
        following = LIST_NEXT(entry, next);
        entry_free(entry);
    }
}

static struct token *look_up(struct tokens *tokens, zhashx_t *table, const char *key)
{
    const struct entry *entry = catch_up(tokens) ? zhashx_lookup(table, key) : NULL;
    return entry && is_valid(entry->token) ? entry->token : NULL;
}

/* How long the search takes could tell something of a digest, which tells nothing of a secret. */
struct token *tokens_check(struct tokens *tokens, const char *secret)
{
    if (!secret)
        return NULL;
    unsigned char hash[TOKEN_HASH_SIZE];
    token_hash(secret, hash);
    AUTO_FREE char *digest = digest_text(hash);
    return look_up(tokens, tokens->by_digest, digest);
}

struct token *tokens_find(struct tokens *tokens, const char *id)
{
    return look_up(tokens, tokens->by_id, id);
}
