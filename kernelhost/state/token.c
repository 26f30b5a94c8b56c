#include "kernelhost/state/token.h"

#include <openssl/crypto.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "kernelhost/state/session_record.h"

#define TOKEN_VERSION 1
#define SECRET_SIZE 24
#define MAX_FILE (64 * KIB)

struct token *token_retain(struct token *token)
{
    if (token)
        token->references++;
    return token;
}

void token_release(struct token **variable)
{
    struct token *token = TAKE(*variable);
    if (!token || --token->references)
        return;
    token_release(&token->parent);
    free(token->id);
    free(token->tenant);
    strings_free(&token->profiles);
    free(token);
}

bool token_allows(const struct token *token, const char *profile)
{
    return token->profiles.count == 0 || strings_contain(&token->profiles, profile);
}

bool token_equal(const struct token *a, const struct token *b)
{
    AUTO_JSON json_t *first = token_describe(a);
    AUTO_JSON json_t *second = token_describe(b);
    return json_equal(first, second) && memcmp(a->hash, b->hash, sizeof a->hash) == 0;
}

char *token_secret(void)
{
    unsigned char random[SECRET_SIZE];
    struct buffer secret = {0};
    random_fill(random, sizeof random);
    buffer_add_text(&secret, "kh_");
    hex_encode(&secret, random, sizeof random);
    return buffer_take(&secret);
}

void token_hash(const char *secret, unsigned char hash[TOKEN_HASH_SIZE])
{
    digest_raw(bytes_of(secret), hash);
}

int token_write(int folder, struct token *token, const char *secret, struct error *err)
{
    AUTO_BUFFER struct buffer hash = {0};
    AUTO_BUFFER struct buffer text = {0};
    token_hash(secret, token->hash);
    hex_encode(&hash, token->hash, sizeof token->hash);
    AUTO_JSON json_t *stored = json_pack(
        "{si ss ss so sb sb sf sf}", "version", TOKEN_VERSION, "sha256", hash.data, "tenant",
        token->tenant, "profiles", names_describe(&token->profiles), "approver", token->approver,
        "operator", token->sees_all, "created", token->created, "expires", token->expires);
    if (token->inspects)
        json_object_set_new(stored, "inspect", json_true());
    tree_dump(&text, stored);
    return file_replace(folder, token->id, buffer_view(&text), 0600, err);
}

struct token *token_read(int folder, const char *id, struct error *err)
{
    AUTO_JSON json_t *stored = tree_load(folder, id, MAX_FILE, err);
    if (!stored)
        return NULL;
    struct token token = {.references = 1};
    const char *hash, *tenant;
    json_t *profiles;
    int version, approver, sees_all;
    size_t size;
    if (json_unpack(stored, "{si ss ss so sb sb sF sF}", "version", &version, "sha256", &hash,
                    "tenant", &tenant, "profiles", &profiles, "approver", &approver, "operator",
                    &sees_all, "created", &token.created, "expires", &token.expires) < 0 ||
        version != TOKEN_VERSION ||
        !OPENSSL_hexstr2buf_ex(token.hash, sizeof token.hash, &size, hash, '\0') ||
        !names_read(&token.profiles, profiles)) {
        strings_free(&token.profiles);
        error_set(err, "the token %s is damaged or from another version; revoke it", id);
        return NULL;
    }
    token.id = xstrdup(id);
    token.tenant = xstrdup(tenant);
    token.approver = approver;
    token.sees_all = sees_all;
    token.inspects = json_is_true(json_object_get(stored, "inspect"));
    return memcpy(xmalloc(sizeof token), &token, sizeof token);
}

int token_list(int folder, struct strings *ids, struct error *err)
{
    AUTO_STRINGS struct strings names = {0};
    if (file_list(folder, ".", &names, err) < 0)
        return -1;
    for (size_t i = 0; i < names.count; i++)
        if (name_allowed(names.items[i]))
            strings_add(ids, names.items[i]);
    return 0;
}

int token_erase(int folder, const char *id, struct error *err)
{
    /* What was typed may be the secret itself, so it is not repeated. */
    if (!name_allowed(id) || !file_exists(folder, id))
        return error_usage(err, "no token has that id; `kernelhost token list` shows them");
    if (unlinkat(folder, id, 0) < 0 || fsync(folder) < 0)
        return error_system(err, "cannot revoke the token %s", id);
    return 0;
}

json_t *token_describe(const struct token *token)
{
    return json_pack("{ss ss so sb sb so* ss ss?}", "id", token->id, "tenant", token->tenant,
                     "profiles", names_describe(&token->profiles), "approver", token->approver,
                     "operator", token->sees_all, "inspect", token->inspects ? json_true() : NULL,
                     "created", timestamp_of(token->created).text, "expires",
                     token->expires > 0 ? timestamp_of(token->expires).text : NULL);
}
