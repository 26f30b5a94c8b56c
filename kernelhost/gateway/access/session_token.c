#include "kernelhost/gateway/access/session_token.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/clock.h"
#include "base/text.h"

#define PREFIX "khs_"

static char *spell(const struct token *parent, const char *session, uint64_t expires_ms,
                   bool read_only)
{
    struct buffer text = {0};
    buffer_printf(&text, PREFIX "%s.%" PRIu64 ".%c.%s.", session, expires_ms, read_only ? 'r' : 'w',
                  parent->id);
    unsigned char mac[EVP_MAX_MD_SIZE];
    unsigned size;
    if (!HMAC(EVP_sha256(), parent->hash, sizeof parent->hash, (const unsigned char *)text.data,
              text.size, mac, &size))
        abort(); /* out of memory */
    hex_encode(&text, mac, size);
    return buffer_take(&text);
}

char *session_token_make(const struct token *parent, struct uuid session, double expires,
                         bool read_only)
{
    return spell(parent, session.text, (uint64_t)(expires * 1e3), read_only);
}

/* The terms are read loosely, since they must then spell the very same secret again. */
struct token *session_token_check(struct tokens *tokens, const char *secret)
{
    struct bytes rest = bytes_of(secret), session, expiry, mode;
    if (!bytes_start_with(rest, PREFIX) || !bytes_split(&rest, '.', &session) ||
        !bytes_split(&rest, '.', &expiry) || !bytes_split(&rest, '.', &mode) ||
        !bytes_contain(rest, "."))
        return NULL;
    AUTO_FREE char *id = xstrndup(rest.data, (size_t)(strrchr(secret, '.') - rest.data));
    struct token *parent = tokens_find(tokens, id);
    if (!parent)
        return NULL;
    uint64_t expires_ms = strtoull(expiry.data, NULL, 10);
    struct token token = {
        .expires = (double)expires_ms / 1e3,
        .read_only = bytes_is(mode, "r"),
        .references = 1,
    };
    session = bytes_first(bytes_after(session, strlen(PREFIX)), sizeof token.session.text - 1);
    memcpy(token.session.text, session.data, session.size);
    AUTO_FREE char *expected = spell(parent, token.session.text, expires_ms, token.read_only);
    if (strlen(secret) != strlen(expected) || CRYPTO_memcmp(secret, expected, strlen(secret)) ||
        token.expires <= clock_wall())
        return NULL;
    token.parent = token_retain(parent);
    token.id = TAKE(id);
    token.tenant = xstrdup(parent->tenant);
    strings_extend(&token.profiles, &parent->profiles);
    return memcpy(xmalloc(sizeof token), &token, sizeof token);
}
