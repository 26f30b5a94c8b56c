/* An access token is TOKEN_ID.HMAC, of the sandbox's id under that token's hash. */
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/base64.h"
#include "base/digest.h"
#include "base/text.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"

#define KEY_PREFIX "e2b_"
#define MAX_SIGNERS 1000 /* that are tried, since anyone may ask */

/* Some SDKs take only a key that is spelled as E2B's are, so a token may come as its hex. */
struct token *access_check_key(struct request *request)
{
    struct tokens *tokens = request->gateway->tokens;
    const char *key = request_header(request, "X-API-Key");
    key = key ? key : request_credential(request);
    struct token *token = tokens_check(tokens, key);
    if (token || !key || !starts_with(key, KEY_PREFIX))
        return token;
    size_t size = strlen(key);
    AUTO_FREE unsigned char *plain = xcalloc(size, 1);
    return OPENSSL_hexstr2buf_ex(plain, size, &size, key + strlen(KEY_PREFIX), '\0')
               ? tokens_check(tokens, (char *)plain)
               : NULL;
}

static char *derive(const struct token *token, const char *sandbox)
{
    unsigned char mac[EVP_MAX_MD_SIZE];
    unsigned size;
    if (!HMAC(EVP_sha256(), token->hash, sizeof token->hash, (const unsigned char *)sandbox,
              strlen(sandbox), mac, &size))
        abort();
    struct buffer text = {0};
    buffer_printf(&text, "%s.", token->id);
    hex_encode(&text, mac, size);
    return buffer_take(&text);
}

char *access_token_for(const struct token *token, const struct gateway_session *sandbox)
{
    return derive(token, sandbox->record.id.text);
}

static bool same_secret(const char *given, const char *expected)
{
    return strlen(given) == strlen(expected) && CRYPTO_memcmp(given, expected, strlen(given)) == 0;
}

/* "v1_" and the unpadded base64 of the SHA-256 of PATH:OPERATION:USER:ACCESS_TOKEN[:EXPIRY]. */
static bool has_signed(const struct request *request, const char *access)
{
    const char *path = request_query(request, "path"), *user = request_query(request, "username");
    const char *expiry = request_query(request, "signature_expiration");
    AUTO_FREE char *text = xasprintf(
        "%s:%s:%s:%s%s%s", path ? path : "", same(request->method, "POST") ? "write" : "read",
        user ? user : "", access, expiry ? ":" : "", expiry ? expiry : "");
    unsigned char sum[DIGEST_SIZE];
    digest_raw(bytes_of(text), sum);
    AUTO_BUFFER struct buffer expected = {0};
    buffer_add_text(&expected, "v1_");
    base64_encode(&expected, (struct bytes){(char *)sum, sizeof sum});
    buffer_truncate(&expected, strcspn(expected.data, "="));
    return same_secret(request_query(request, "signature"), expected.data);
}

/* A signed address names no sandbox. The one that is found becomes the request's capture. */
static struct token *find_signer(struct request *request)
{
    const struct sandboxes *all = request->dialect_state;
    const struct live_sandbox *each;
    size_t tried = 0;
    LIST_FOREACH (each, &all->live, peers) {
        if (tried++ == MAX_SIGNERS)
            break;
        size_t i;
        const json_t *key;
        json_array_foreach (json_object_get(sandbox_note(each->session), "keys"), i, key) {
            struct token *token = tokens_find(request->gateway->tokens, json_string_value(key));
            AUTO_FREE char *access = token ? access_token_for(token, each->session) : NULL;
            if (access && has_signed(request, access)) {
                request->captures[0] = xstrdup(each->session->record.id.text);
                return token;
            }
        }
    }
    return NULL;
}

/* The calls about contexts carry only the second header. */
struct token *access_check(struct request *request)
{
    if (same(request->path, "/files") && request_query(request, "signature"))
        return find_signer(request);
    const char *sandbox = request_header(request, "E2b-Sandbox-Id");
    const char *given = request_header(request, "X-Access-Token");
    given = given ? given : request_header(request, "E2B-Traffic-Access-Token");
    if (!sandbox || !given)
        return NULL;
    AUTO_FREE char *id = xstrndup(given, strcspn(given, "."));
    struct token *token = tokens_find(request->gateway->tokens, id);
    AUTO_FREE char *expected = token ? derive(token, sandbox) : NULL;
    return expected && same_secret(given, expected) ? token : NULL;
}
