#include "remote/network/tls.h"

#include "base/text.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/socket.h>

#include <cstring>

namespace wherry::remote {

struct Token::Context {
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> tls = {SSL_CTX_new(TLS_method()), SSL_CTX_free};
  unsigned char key[32];
};

namespace {

constexpr std::string_view kIdentity = "wherry-1";
constexpr int kKeyRounds = 4096;
constexpr size_t kMaxTokenBytes = 4096;

const unsigned char* unsignedText(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

SSL_SESSION* sessionFromKey(SSL* tls) {
  auto& context = *static_cast<Token::Context*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(tls)));
  const unsigned char aes128GcmSha256[] = {0x13, 0x01};
  const SSL_CIPHER* cipher = SSL_CIPHER_find(tls, aes128GcmSha256);
  SSL_SESSION* session = cipher ? SSL_SESSION_new() : nullptr;
  if (session && SSL_SESSION_set1_master_key(session, context.key, sizeof context.key) &&
      SSL_SESSION_set_cipher(session, cipher) &&
      SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
    return session;
  SSL_SESSION_free(session);
  return nullptr;
}

int offerKey(SSL* tls, const EVP_MD*, const unsigned char** identity, size_t* bytes,
             SSL_SESSION** session) {
  *identity = unsignedText(kIdentity);
  *bytes = kIdentity.size();
  return (*session = sessionFromKey(tls)) != nullptr;
}

int findKey(SSL* tls, const unsigned char* identity, size_t bytes, SSL_SESSION** session) {
  bool ours = std::string_view(reinterpret_cast<const char*>(identity), bytes) == kIdentity;
  *session = ours ? sessionFromKey(tls) : nullptr;
  return 1;
}

class TlsStream final : public Stream {
public:
  TlsStream(std::shared_ptr<Token::Context> context, Descriptor socket)
      : context_(std::move(context)), socket_(std::move(socket)),
        tls_(SSL_new(context_->tls.get()), SSL_free) {
    BIO* link = tls_ ? BIO_new(socketMethod()) : nullptr;
    if (!link)
      throw std::bad_alloc();
    BIO_set_data(link, this);
    BIO_set_init(link, 1);
    SSL_set_bio(tls_.get(), link, link);
  }

  void handshake(int (*side)(SSL*), Deadline deadline) {
    if (!drive([&] { return side(tls_.get()); }, deadline))
      throw LinkError("it did not finish the TLS handshake in time");
    // Only the token makes a peer known to us, never a certificate.
    if (!SSL_session_reused(tls_.get()))
      throw LinkError("it does not have the token");
  }

  size_t read(std::span<std::byte> bytes, Deadline deadline) override {
    size_t got = 0;
    drive([&] { return SSL_read_ex(tls_.get(), bytes.data(), bytes.size(), &got); }, deadline);
    return got;
  }

  size_t write(std::span<const std::byte> bytes, Deadline deadline) override {
    size_t written = 0;
    auto step = [&] { return SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &written); };
    return drive(step, deadline) ? written : 0;
  }

private:
  /// OpenSSL's own socket BIO would raise SIGPIPE in whatever program we are part of.
  static BIO_METHOD* socketMethod() {
    static BIO_METHOD* method = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "wherry socket");
      BIO_meth_set_read(made, [](BIO* link, char* data, int bytes) {
        return noted(link, recv(socketOf(link), data, bytes, MSG_DONTWAIT), BIO_FLAGS_READ);
      });
      BIO_meth_set_write(made, [](BIO* link, const char* data, int bytes) {
        return noted(link, send(socketOf(link), data, bytes, MSG_DONTWAIT | MSG_NOSIGNAL),
                     BIO_FLAGS_WRITE);
      });
      BIO_meth_set_ctrl(made,
                        [](BIO*, int what, long, void*) -> long { return what == BIO_CTRL_FLUSH; });
      return made;
    }();
    return method;
  }

  static int socketOf(BIO* link) {
    return static_cast<TlsStream*>(BIO_get_data(link))->socket_.get();
  }

  static int noted(BIO* link, ssize_t result, int direction) {
    BIO_clear_retry_flags(link);
    if (result < 0 && (errno == EAGAIN || errno == EINTR))
      BIO_set_flags(link, direction | BIO_FLAGS_SHOULD_RETRY);
    else if (result <= 0)
      static_cast<TlsStream*>(BIO_get_data(link))->ended_ = result == 0 ? 0 : errno;
    return result;
  }

  /// Repeats `step` until it succeeds, or gives false at the deadline.
  template <typename Step>
  bool drive(const Step& step, Deadline deadline) {
    for (;;) {
      ERR_clear_error();
      int result = step();
      if (result > 0)
        return true;
      int need = SSL_get_error(tls_.get(), result);
      if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE)
        fail(need);
      if (Clock::now() >= deadline ||
          !waitFor(socket_.get(), need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, deadline))
        return false;
    }
  }

  [[noreturn]] void fail(int kind) const {
    if (ended_ || kind == SSL_ERROR_ZERO_RETURN)
      failLink(ended_.value_or(0));
    unsigned long error = ERR_peek_error();
    switch (ERR_GET_REASON(error)) {
    // What OpenSSL says, and what its releases send back, when the keys differ.
    case SSL_R_BINDER_DOES_NOT_VERIFY:
    case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
    case SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER:
      throw LinkError("the token is wrong",
                      "give both ends the same token, in WHERRY_TOKEN or with --token-file");
    case SSL_R_WRONG_VERSION_NUMBER:
      throw LinkError("we have a token, and it does not speak TLS",
                      "start it with the same token, or unset WHERRY_TOKEN and drop --token-file");
    default:
      const char* reason = ERR_reason_error_string(error);
      throw LinkError(format("TLS failed: {}", reason ? reason : "for no stated reason"),
                      "check that the other end is Wherry's, and has the same token");
    }
  }

  std::shared_ptr<Token::Context> context_;
  Descriptor socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
  std::optional<int> ended_; ///< The errno that ended the socket, or 0 for its end.
};

} // namespace

std::optional<Token> Token::find(const Path& file) {
  if (file.empty()) {
    const char* variable = std::getenv("WHERRY_TOKEN");
    std::string_view secret = trimmed(variable ? variable : "");
    return secret.empty() ? std::nullopt : std::optional(Token(secret));
  }
  std::string text = decodeText(FileContents(file).text());
  std::string_view secret = trimmed(text);
  if (secret.empty() || secret.size() > kMaxTokenBytes || text.find(kUndecodable) != text.npos)
    throw Error(format("{} holds no token: it is {}", quote(file.string()),
                       secret.empty() ? "empty" : "larger than 4 KiB, or not text"),
                "make one with `openssl rand -hex 32`");
  return Token(secret);
}

Token::Token(std::string_view secret) : context_(std::make_shared<Context>()) {
  SSL_CTX* tls = context_->tls.get();
  // A pre-shared key is tied to one hash. ChaCha20 serves boards that have no AES instructions.
  if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) ||
      !SSL_CTX_set_ciphersuites(tls, "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256") ||
      !PKCS5_PBKDF2_HMAC(secret.data(), secret.size(), unsignedText(kIdentity), kIdentity.size(),
                         kKeyRounds, EVP_sha256(), sizeof context_->key, context_->key))
    throw Error("this system's OpenSSL does not offer TLS 1.3", "install OpenSSL 1.1.1 or later");
  SSL_CTX_set_app_data(tls, context_.get());
  SSL_CTX_set_psk_use_session_callback(tls, offerKey);
  SSL_CTX_set_psk_find_session_callback(tls, findKey);
  SSL_CTX_set_num_tickets(tls, 0);
  SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
}

std::unique_ptr<Stream> Token::connect(Descriptor socket, Deadline deadline) const {
  auto stream = std::make_unique<TlsStream>(context_, std::move(socket));
  stream->handshake(SSL_connect, deadline);
  return stream;
}

std::unique_ptr<Stream> Token::accept(Descriptor socket, Deadline deadline) const {
  auto stream = std::make_unique<TlsStream>(context_, std::move(socket));
  stream->handshake(SSL_accept, deadline);
  return stream;
}

} // namespace wherry::remote
