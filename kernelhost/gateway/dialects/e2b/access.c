/* An access token is TOKEN_ID.HMAC, of the sandbox's id under that token's hash. */
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/text.h"
#include "kernelhost/gateway/dialects/e2b/e2b.h"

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

/* The calls about contexts carry only the second header. */
struct token *access_check(struct request *request)
{
    const char *sandbox = request_header(request, "E2b-Sandbox-Id");
    const char *given = request_header(request, "X-Access-Token");
    given = given ? given : request_header(request, "E2B-Traffic-Access-Token");
    if (!sandbox || !given)
        return NULL;
    AUTO_FREE char *id = xstrndup(given, strcspn(given, "."));
    struct token *token = tokens_find(request->gateway->tokens, id);
    AUTO_FREE char *expected = token ? derive(token, sandbox) : NULL;
    return expected && strlen(given) == strlen(expected) &&
                   CRYPTO_memcmp(given, expected, strlen(expected)) == 0
               ? token
               : NULL;
}
