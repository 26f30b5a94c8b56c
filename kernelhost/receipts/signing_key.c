#include "kernelhost/receipts/signing_key.h"

#include <openssl/pem.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "kernelhost/profile/config.h"
#include "kernelhost/profile/user_folders.h"
#include "sandbox/privilege.h"

#define PRIVATE_KEY "receipt.key"
#define PUBLIC_KEY "receipt.pub"
#define CACHE "digests"
#define MAX_KEY_FILE (4 * KIB)
#define KEY_SIZE 32
#define SIGNATURE_SIZE 64

struct signing_key {
    EVP_PKEY *key;
    int cache;
};

static void key_free(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static void bio_free(BIO **bio)
{
    BIO_free(*bio);
}

static void context_free(EVP_MD_CTX **context)
{
    EVP_MD_CTX_free(*context);
}

static int save(int folder, const char *name, EVP_PKEY *key, bool private, struct error *err)
{
    AUTO(bio_free) BIO *text = BIO_new(BIO_s_mem());
    if (!(private ? PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL)
                  : PEM_write_bio_PUBKEY(text, key)))
        return error_set(err, "cannot encode a signing key");
    char *data;
    size_t size = (size_t)BIO_get_mem_data(text, &data);
    return file_replace(folder, name, (struct bytes){data, size}, private ? 0600 : 0644, err);
}

static EVP_PKEY *decode(const struct buffer *pem, bool private)
{
    AUTO(bio_free) BIO *text = BIO_new_mem_buf(buffer_view(pem).data, (int)pem->size);
    AUTO(key_free)
    EVP_PKEY *key = private ? PEM_read_bio_PrivateKey(text, NULL, NULL, "")
                            : PEM_read_bio_PUBKEY(text, NULL, NULL, NULL);
    return key && EVP_PKEY_get_id(key) == EVP_PKEY_ED25519 ? TAKE(key) : NULL;
}

/* Under root the folder belongs to a lesser account, which must not get to plant a key. */
static int read_own(int folder, const char *name, struct buffer *out, struct error *err)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || file_read_fd(fd, MAX_KEY_FILE, out) < 0)
        return error_system(err, "cannot read %s", path_name(name));
    if (status.st_uid != geteuid())
        return error_set(err, "%s belongs to another user", path_name(name));
    return 0;
}

static int load_key(struct signing_key *signing_key, int folder, struct error *err)
{
    /* Two first runs at once must agree on one key. */
    AUTO_CLOSE int lock = openat(folder, CACHE, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return error_system(err, "cannot lock " CACHE);
    if (!file_exists(folder, PRIVATE_KEY)) {
        signing_key->key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
        if (save(folder, PRIVATE_KEY, signing_key->key, true, err) < 0)
            return -1;
        return save(folder, PUBLIC_KEY, signing_key->key, false, err);
    }
    AUTO_BUFFER struct buffer pem = {0};
    if (read_own(folder, PRIVATE_KEY, &pem, err) < 0)
        return -1;
    signing_key->key = decode(&pem, true);
    explicit_bzero(pem.data, pem.size);
    if (!signing_key->key)
        return error_set(err, PRIVATE_KEY " is not an Ed25519 key in PEM; restore or remove it");
    return file_exists(folder, PUBLIC_KEY) ? 0
                                           : save(folder, PUBLIC_KEY, signing_key->key, false, err);
}

static int open_cache(struct signing_key *signing_key, int folder, struct error *err)
{
    struct account account = privilege_account();
    if (file_make_folders(folder, CACHE, 0700, err) < 0)
        return -1;
    signing_key->cache = openat(folder, CACHE, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (signing_key->cache < 0 || fchown(signing_key->cache, account.uid, account.gid) < 0)
        return error_system(err, "cannot open " CACHE);
    return 0;
}

struct signing_key *signing_key_open(int state, struct error *err)
{
    AUTO(signing_key_close) struct signing_key *signing_key = xmalloc(sizeof *signing_key);
    *signing_key = (struct signing_key){.cache = -1};
    if (open_cache(signing_key, state, err) == 0 && load_key(signing_key, state, err) == 0)
        return TAKE(signing_key);
    error_prefix(err, "cannot sign receipts with the key in the state directory");
    return NULL;
}

void signing_key_close(struct signing_key **signing_key)
{
    if (!*signing_key)
        return;
    EVP_PKEY_free((*signing_key)->key);
    close_fd(&(*signing_key)->cache);
    free_pointer(signing_key);
}

int signing_key_cache(const struct signing_key *signing_key)
{
    return signing_key->cache;
}

static char *signed_text(const json_t *receipt)
{
    AUTO_FREE char *json = json_dumps(receipt, JSON_COMPACT | JSON_SORT_KEYS);
    return json ? xasprintf(SIGNING_CONTEXT "%s", json) : NULL;
}

static char *hex_of(const unsigned char *data, size_t size)
{
    struct buffer hex = {0};
    hex_encode(&hex, data, size);
    return buffer_take(&hex);
}

static char *name_of(const EVP_PKEY *key)
{
    unsigned char raw[KEY_SIZE] = {0};
    EVP_PKEY_get_raw_public_key(key, raw, &(size_t){sizeof raw});
    return hex_of(raw, sizeof raw);
}

int receipt_sign(const struct signing_key *signing_key, json_t *receipt, struct buffer *out,
                 struct error *err)
{
    AUTO_FREE char *text = signed_text(receipt);
    AUTO(context_free) EVP_MD_CTX *context = EVP_MD_CTX_new();
    unsigned char raw[SIGNATURE_SIZE];
    if (!text || EVP_DigestSignInit(context, NULL, NULL, NULL, signing_key->key) != 1 ||
        EVP_DigestSign(context, raw, &(size_t){sizeof raw}, (unsigned char *)text, strlen(text)) !=
            1)
        return error_set(err, "cannot sign the receipt");
    AUTO_FREE char *key = name_of(signing_key->key);
    AUTO_FREE char *signature = hex_of(raw, sizeof raw);
    AUTO_JSON json_t *envelope = json_pack("{si sO ss ss}", "version", RECEIPT_VERSION, "receipt",
                                           receipt, "key", key, "signature", signature);
    AUTO_FREE char *document = json_dumps(envelope, JSON_INDENT(1));
    buffer_printf(out, "%s\n", document);
    return 0;
}

static EVP_PKEY *load_public(const char *path, bool own, struct error *err)
{
    AUTO_BUFFER struct buffer pem = {0};
    if (own && read_own(AT_FDCWD, path, &pem, err) < 0) {
        error_set(err, "no key is trusted here; name the signer's " PUBLIC_KEY " with --key");
        return NULL;
    }
    if (!own && file_read(AT_FDCWD, path, MAX_KEY_FILE, &pem, err) < 0) {
        error_as(err, ERROR_USAGE);
        return NULL;
    }
    EVP_PKEY *key = decode(&pem, false);
    if (!key)
        error_usage(err, "%s is not an Ed25519 public key in PEM, as " PUBLIC_KEY " is", path);
    return key;
}

static EVP_PKEY *find_trusted(const char *name, const struct strings *keys, const char *state,
                              struct error *err)
{
    AUTO_FREE char *folder = state ? xstrdup(state) : place_state();
    AUTO_FREE char *own = xasprintf("%s/" PUBLIC_KEY, folder);
    for (size_t i = 0; i < MAX(keys->count, 1); i++) {
        AUTO(key_free)
        EVP_PKEY *key = load_public(keys->count ? keys->items[i] : own, !keys->count, err);
        AUTO_FREE char *candidate = key ? name_of(key) : NULL;
        if (!key || same(candidate, name))
            return TAKE(key);
    }
    error_set(err, "its key is not trusted; name the signer's " PUBLIC_KEY " with --key");
    return NULL;
}

static bool signature_holds(EVP_PKEY *key, const json_t *receipt, const char *signature)
{
    AUTO_FREE char *text = signed_text(receipt);
    AUTO(context_free) EVP_MD_CTX *context = EVP_MD_CTX_new();
    unsigned char raw[SIGNATURE_SIZE];
    size_t size;
    return text && OPENSSL_hexstr2buf_ex(raw, sizeof raw, &size, signature, '\0') == 1 &&
           EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
           EVP_DigestVerify(context, raw, size, (unsigned char *)text, strlen(text)) == 1;
}

static int check_envelope(const json_t *envelope, const struct strings *keys, const char *state,
                          struct error *err)
{
    static const char *const KEYS[] = {"version", "receipt", "key", "signature", NULL};
    const json_t *receipt = json_object_get(envelope, "receipt");
    if (!json_is_object(receipt))
        return error_usage(err, "it is not a receipt");
    if (json_integer_value(json_object_get(envelope, "version")) != RECEIPT_VERSION)
        return error_usage(err, "this kernelhost reads only receipts of version %d",
                           RECEIPT_VERSION);
    if (config_check_keys(envelope, KEYS, err) < 0)
        return error_set(err, "it has parts that the signature does not cover");
    AUTO(key_free) EVP_PKEY *key = find_trusted(tree_string(envelope, "key", ""), keys, state, err);
    if (!key)
        return -1;
    if (!signature_holds(key, receipt, tree_string(envelope, "signature", "")))
        return error_set(err,
                         "the signature does not match, so it was changed after it was signed");
    return 0;
}

json_t *receipt_verify(const char *path, const struct strings *keys, const char *state,
                       struct error *err)
{
    AUTO_JSON json_t *envelope = config_read_json(path, RECEIPT_MAX_SIZE, JSON_ALLOW_NUL, err);
    if (!envelope)
        return NULL;
    if (check_envelope(envelope, keys, state, err) == 0)
        return json_incref(json_object_get(envelope, "receipt"));
    error_prefix(err, "cannot verify %s", path);
    return NULL;
}
