#include "kernelhost/state/first_token.h"

#include "base/clock.h"
#include "base/file.h"
#include "kernelhost/state/token.h"

#define MAX_TOKEN_FILE KIB

static char *kept_secret(const struct state *state, struct error *err)
{
    AUTO_BUFFER struct buffer kept = {0};
    if (file_exists(state->root, STATE_FIRST_TOKEN) &&
        file_read(state->root, STATE_FIRST_TOKEN, MAX_TOKEN_FILE, &kept, err) < 0)
        return NULL;
    if (bytes_trim(buffer_view(&kept)).size)
        return bytes_dup(bytes_trim(buffer_view(&kept)));
    AUTO_FREE char *secret = token_secret();
    AUTO_FREE char *line = xasprintf("%s\n", secret);
    return file_replace(state->root, STATE_FIRST_TOKEN, bytes_of(line), 0600, err) < 0
               ? NULL
               : TAKE(secret);
}

int first_token_store(const struct state *state, const char *given, struct audit *audit,
                      struct error *err)
{
    AUTO_FREE char *secret = given ? xstrdup(given) : kept_secret(state, err);
    if (!secret)
        return -1;
    struct token first = {FIRST_TOKEN, DEFAULT_TENANT, .sees_all = true, .created = clock_wall()};
    token_hash(secret, first.hash);
    AUTO(token_release) struct token *before = token_read(state->tokens, FIRST_TOKEN, err);
    if (before && memcmp(before->hash, first.hash, sizeof first.hash) == 0)
        return 0;
    audit_write(audit, "token_created", &first, NULL, NULL);
    return token_write(state->tokens, &first, secret, err);
}
