#include "protocol/signing.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "base/text.h"

struct signer {
    EVP_MAC_CTX *mac; /* keyed; NULL where signing is off */
};

struct signer *signer_new(const char *scheme, struct bytes key, struct error *err)
{
    AUTO(signer_free) struct signer *signer = xcalloc(1, sizeof *signer);
    if (!key.size)
        return TAKE(signer);
    if (!same(scheme, "hmac-sha256") && !same(scheme, "hmac-sha512")) {
        error_usage(err, "the signature scheme \"%s\" is not supported; use hmac-sha256", scheme);
        return NULL;
    }
    const OSSL_PARAM parameters[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, strchr(scheme, '-') + 1, 0),
        OSSL_PARAM_construct_end(),
    };
    EVP_MAC *hmac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    signer->mac = hmac ? EVP_MAC_CTX_new(hmac) : NULL;
    EVP_MAC_free(hmac);
    if (!signer->mac || !EVP_MAC_init(signer->mac, (const void *)key.data, key.size, parameters)) {
        error_set(err, "this machine's OpenSSL cannot sign with %s", scheme);
        return NULL;
    }
    return TAKE(signer);
}

void signer_free(struct signer **signer)
{
    if (*signer)
        EVP_MAC_CTX_free((*signer)->mac);
    free(TAKE(*signer));
}

void signing_preload(void)
{
    struct error ignored;
    AUTO(signer_free) struct signer *signer = signer_new("hmac-sha256", BYTES("key"), &ignored);
}

struct signature signer_sign(const struct signer *signer, const struct bytes json[PART_BUFFERS])
{
    struct signature signature = {""};
    if (!signer->mac)
        return signature;
    unsigned char sum[EVP_MAX_MD_SIZE];
    size_t size = 0;
    bool good = EVP_MAC_init(signer->mac, NULL, 0, NULL); /* with the same key */
    for (int i = 0; good && i < PART_BUFFERS; i++)
        good = EVP_MAC_update(signer->mac, (const void *)json[i].data, json[i].size);
    if (!good || !EVP_MAC_final(signer->mac, sum, &size, sizeof sum))
        abort(); /* out of memory, and an empty signature would match anything */
    AUTO_BUFFER struct buffer hex = {0};
    hex_encode(&hex, sum, size);
    memcpy(signature.text, hex.data, hex.size);
    return signature;
}

bool signature_matches(const struct signature *expected, struct bytes claimed)
{
    size_t size = strlen(expected->text);
    return size == 0 ||
           (claimed.size == size && CRYPTO_memcmp(expected->text, claimed.data, size) == 0);
}

bool history_admit(struct history *history, const struct signature *signature)
{
    if (!signature->text[0])
        return true;
    char start[17] = "";
    memcpy(start, signature->text, sizeof start - 1);
    uint64_t fingerprint = strtoull(start, NULL, 16);

    /* A ring, scanned whole: microseconds when full, and a young session touches one page. */
    for (uint64_t i = MIN(history->count, HISTORY_SIZE); i-- > 0;)
        if (history->seen[i] == fingerprint)
            return false;
    history->seen[history->count++ % HISTORY_SIZE] = fingerprint;
    return true;
}
