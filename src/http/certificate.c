#include "http/certificate.h"

#include "base/address.h"
#include "base/random.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>

#define DAY_S 86400L
#define CA_DAYS 3650
#define LEAF_DAYS 30

struct extension {
    int id;
    const char *value;
};

void identity_free(struct identity *identity)
{
    X509_free(identity->certificate);
    EVP_PKEY_free(identity->key);
    *identity = (struct identity){0};
}

static int hand_over(struct identity *identity, struct identity *ret)
{
    *ret = *identity;
    *identity = (struct identity){0};
    return 0;
}

static int refuse_passphrase(char *to, int size, int writing, void *argument)
{
    return -1;
}

int identity_read(struct cursor pem, struct identity *ret, struct error *err)
{
    _auto_(identity_free) struct identity identity = {0};
    BIO *in = BIO_new_mem_buf(pem.data, (int)pem.size);

    if (in) {
        identity.certificate = PEM_read_bio_X509(in, NULL, refuse_passphrase, NULL);
        BIO_reset(in);
        identity.key = PEM_read_bio_PrivateKey(in, NULL, refuse_passphrase, NULL);
        BIO_free(in);
    }
    ERR_clear_error();
    if (!identity.certificate)
        return error_set(err, -EINVAL, "there is no certificate in PEM form");
    if (!identity.key)
        return error_set(err, -EINVAL, "there is no private key in PEM form without a passphrase");
    if (!X509_check_private_key(identity.certificate, identity.key))
        return error_set(err, -EINVAL, "the private key does not belong to the first certificate");
    return hand_over(&identity, ret);
}

int identity_write(const struct identity *identity, bool with_key, struct buffer *out, struct error *err)
{
    BIO *pem = BIO_new(BIO_s_secmem());
    bool ok = pem && PEM_write_bio_X509(pem, identity->certificate) &&
              (!with_key || PEM_write_bio_PrivateKey(pem, identity->key, NULL, NULL, 0, NULL, NULL));

    if (ok) {
        char *text;
        long size = BIO_get_mem_data(pem, &text);

        buffer_add(out, text, (size_t)size);
    }
    BIO_free(pem);
    return ok ? 0 : openssl_error(err, "write a certificate");
}

size_t certificates_read(struct cursor pem, X509_STORE *store, struct buffer *out)
{
    BIO *in = BIO_new_mem_buf(pem.data, (int)pem.size);
    struct error ignored;
    size_t count = 0;

    for (X509 *found; in && (found = PEM_read_bio_X509_AUX(in, NULL, refuse_passphrase, NULL));
         X509_free(found))
        count += (!store || X509_STORE_add_cert(store, found)) &&
                 (!out || identity_write(&(struct identity){found, NULL}, false, out, &ignored) == 0);
    BIO_free(in);
    ERR_clear_error();
    return count;
}

EVP_PKEY *key_generate(void)
{
    return EVP_EC_gen("P-256");
}

static bool add_extension(X509 *certificate, X509 *issuer, struct extension wanted)
{
    X509V3_CTX context;

    X509V3_set_ctx_nodb(&context);
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);

    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, &context, wanted.id, wanted.value);
    bool ok = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return ok;
}

/* Self-signed if there is no issuer. `extensions` ends with an empty one. */
static X509 *sign(const struct identity *issuer, EVP_PKEY *key, const char *name, long days,
                  const struct extension *extensions)
{
    X509 *certificate = X509_new();
    X509 *signer = issuer ? issuer->certificate : certificate;
    uint64_t serial;

    random_bytes(&serial, sizeof serial);
    bool ok =
        certificate && X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
        X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) &&
        X509_gmtime_adj(X509_getm_notAfter(certificate), days * DAY_S) &&
        X509_NAME_add_entry_by_txt(X509_get_subject_name(certificate), "CN", MBSTRING_UTF8,
                                   (const uint8_t *)name, -1, -1, 0) &&
        X509_set_issuer_name(certificate, X509_get_subject_name(signer)) &&
        X509_set_pubkey(certificate, key) &&
        add_extension(certificate, signer, (struct extension){NID_subject_key_identifier, "hash"}) &&
        add_extension(certificate, signer, (struct extension){NID_authority_key_identifier, "keyid:always"});
    for (; ok && extensions->value; extensions++)
        ok = add_extension(certificate, signer, *extensions);
    if (ok && X509_sign(certificate, issuer ? issuer->key : key, EVP_sha256()) > 0)
        return certificate;
    X509_free(certificate);
    return NULL;
}

static int make_authority(const struct identity *parent, const char *role, const struct extension *extensions,
                          struct identity *ret, struct error *err)
{
    _auto_(identity_free) struct identity identity = {.key = key_generate()};
    char name[64], suffix[9];

    /* Trust stores find a CA by its name, and one may hold those of several servers. */
    random_hex(suffix, sizeof suffix);
    snprintf(name, sizeof name, "hutch %s %s", role, suffix);
    if (!identity.key || !(identity.certificate = sign(parent, identity.key, name, CA_DAYS, extensions)))
        return openssl_error(err, "make the local CA");
    return hand_over(&identity, ret);
}

int identity_make_root(const char *role, struct identity *ret, struct error *err)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:1"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {0},
    };

    return make_authority(NULL, role, extensions, ret, err);
}

static void add_name(struct buffer *list, const char *host, bool as_constraint)
{
    bool numeric = host_is_numeric(host);

    buffer_printf(list, "%s%s%s:%s", list->size ? "," : "", as_constraint ? "permitted;" : "",
                  numeric ? "IP" : "DNS", host);
    if (numeric && as_constraint)
        buffer_add_text(list,
                        strchr(host, ':') ? "/ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff" : "/255.255.255.255");
}

/* Hosts have passed address_parse(), so none holds a separator of OpenSSL's list syntax. */
static void add_names(struct buffer *list, const char *const *hosts, bool as_constraint)
{
    for (; *hosts; hosts++)
        add_name(list, *hosts, as_constraint);
    add_name(list, "localhost", as_constraint);
    add_name(list, "127.0.0.1", as_constraint);
    add_name(list, "::1", as_constraint);
}

int identity_make_issuer(const struct identity *root, const char *const *hosts, struct identity *ret,
                         struct error *err)
{
    _auto_buffer_ struct buffer constraints = {0};

    buffer_add_text(&constraints, "critical");
    add_names(&constraints, hosts, true);

    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_name_constraints, buffer_text(&constraints)},
        {0},
    };
    return make_authority(root, "issuer", extensions, ret, err);
}

X509 *certificate_make_leaf(const struct identity *issuer, EVP_PKEY *key, const char *const *hosts)
{
    _auto_buffer_ struct buffer names = {0};

    add_names(&names, hosts, false);

    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_alt_name, buffer_text(&names)},
        {0},
    };
    return sign(issuer, key, "hutch server", LEAF_DAYS, extensions);
}
