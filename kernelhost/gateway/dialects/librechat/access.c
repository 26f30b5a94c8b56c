/*
 * LibreChat sends one of our tokens as a key, or a JSON Web Token that it signed itself. Each
 * --librechat-key is TOKEN_ID:PUBLIC_KEY, and a call that is signed under it acts as that token.
 */
#include <openssl/evp.h>
#include <openssl/x509.h>

#include "base/base64.h"
#include "base/clock.h"
#include "kernelhost/gateway/dialects/librechat/librechat.h"

#define MAX_TOKEN (8 * KIB)
#define CLOCK_SLACK 30
#define MAX_LIFE 300

static void key_free(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

/* The base64 is the line in the middle of a PEM file. NULL unless it is an Ed25519 key. */
static EVP_PKEY *read_key(const char *setting)
{
    const char *colon = strrchr(setting, ':');
    AUTO_BUFFER struct buffer der = {0};
    if (!colon || colon == setting || !base64_decode(&der, bytes_of(colon + 1)))
        return NULL;
    AUTO(key_free)
    EVP_PKEY *key =
        d2i_PUBKEY(NULL, &(const unsigned char *){(unsigned char *)der.data}, (long)der.size);
    return key && EVP_PKEY_get_id(key) == EVP_PKEY_ED25519 ? TAKE(key) : NULL;
}

int librechat_check_keys(const struct settings *settings, struct error *err)
{
    for (size_t i = 0; i < settings->librechat_keys.count; i++) {
        AUTO(key_free) EVP_PKEY *key = read_key(settings->librechat_keys.items[i]);
        if (!key)
            return error_usage(err,
                               "--librechat-key takes TOKEN_ID:KEY, where KEY is the middle line "
                               "of an Ed25519 public key's PEM file");
    }
    return 0;
}

static bool decode(struct buffer *out, struct bytes part)
{
    AUTO_BUFFER struct buffer usual = {0};
    for (size_t i = 0; i < part.size; i++)
        buffer_add_char(&usual, (char)(part.data[i] == '-'   ? '+'
                                       : part.data[i] == '_' ? '/'
                                                             : part.data[i]));
    buffer_add(&usual, "===", -part.size % 4);
    return base64_decode(out, buffer_view(&usual));
}

static json_t *claims_of(const char *jwt)
{
    struct bytes rest = bytes_of(jwt), part;
    AUTO_BUFFER struct buffer text = {0};
    struct error unreadable;
    return rest.size <= MAX_TOKEN && bytes_split(&rest, '.', &part) &&
                   bytes_split(&rest, '.', &part) && decode(&text, part)
               ? tree_parse(buffer_view(&text), &unreadable)
               : NULL;
}

static bool is_current(const json_t *claims)
{
    double now = clock_wall(), expiry = json_number_value(json_object_get(claims, "exp"));
    return same(tree_string(claims, "iss", ""), "librechat") &&
           same(tree_string(claims, "aud", ""), "codeapi") && *tree_string(claims, "sub", "") &&
           json_number_value(json_object_get(claims, "nbf")) <= now + CLOCK_SLACK &&
           now < expiry + CLOCK_SLACK && expiry <= now + MAX_LIFE + CLOCK_SLACK;
}

/* The key alone says which algorithm it is, whatever the token's header claims. */
static bool is_signed(const char *jwt, const char *setting)
{
    const char *dot = strrchr(jwt, '.');
    AUTO(key_free) EVP_PKEY *key = read_key(setting);
    AUTO_BUFFER struct buffer signature = {0};
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool good = key && context && decode(&signature, bytes_of(dot + 1)) &&
                EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
                EVP_DigestVerify(context, (unsigned char *)signature.data, signature.size,
                                 (const unsigned char *)jwt, (size_t)(dot - jwt)) == 1;
    EVP_MD_CTX_free(context);
    return good;
}

static const char *credential_of(const struct request *request)
{
    const char *key = request_header(request, "X-API-Key");
    return key ? key : request_credential(request);
}

struct token *librechat_authenticate(struct request *request)
{
    struct gateway *gateway = request->gateway;
    const char *credential = credential_of(request);
    struct token *token = tokens_check(gateway->tokens, credential);
    AUTO_JSON json_t *claims = token ? NULL : claims_of(credential);
    const struct strings *keys = &gateway->settings->librechat_keys;
    for (size_t i = 0; !token && is_current(claims) && i < keys->count; i++) {
        const char *setting = keys->items[i];
        AUTO_FREE char *id = xstrndup(setting, (size_t)(strrchr(setting, ':') - setting));
        token = is_signed(credential, setting) ? tokens_find(gateway->tokens, id) : NULL;
    }
    return token;
}

json_t *caller_of(const struct request *request, const char *claimed)
{
    const char *credential = credential_of(request), *user = request_header(request, "User-Id");
    if (!tokens_check(request->gateway->tokens, credential)) {
        AUTO_JSON json_t *claims = claims_of(credential);
        return json_pack("{ss ss}", "tenant", tree_string(claims, "tenant_id", "legacy"), "user",
                         tree_string(claims, "sub", ""));
    }
    user = user && *user ? user : claimed;
    return json_pack("{ss so}", "tenant", "legacy", "user",
                     user ? tree_text(bytes_of(user))
                          : json_pack("{ss}", "token", request->token->id));
}
