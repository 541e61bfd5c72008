//! Configures TLS, and checks the server's certificate as libpq does for each `sslmode`.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::{rfc4519, rfc5280, rfc5912};

use super::url::{SslMode, Url};

pub fn config(url: &Url) -> Result<ClientConfig, String> {
    #[expect(deprecated, reason = "kube uses ring too, and two providers in one program conflict")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let trusted = match (&url.ca, url.ssl_mode) {
        (Some(pem), _) => Some(certificates(pem, "the CA bundle")?),
        (None, SslMode::VerifyFull) => Some(rustls_native_certs::load_native_certs().certs),
        (None, SslMode::VerifyCa) => return Err("sslmode=verify-ca needs a CA certificate".into()),
        (None, _) => None,
    };
    let verifier = Verifier {
        trusted,
        check_name: url.ssl_mode == SslMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let (Some(chain), Some(key)) = (&url.client_certificate, &url.client_key) else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).ok();
    let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok());
    let key = key.ok_or("the client key is not an unencrypted PEM private key")?;
    let identity = CertifiedKey::new(certificates(chain, "the client certificate")?, key);
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

fn certificates(pem: &str, what: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let parsed: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    match parsed {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(format!("{what} contains no PEM certificate")),
    }
}

/// Returns the `tls-server-end-point` data that binds SCRAM authentication to this certificate.
pub fn channel_binding(certificate: &CertificateDer) -> Option<Vec<u8>> {
    let algorithm = match Certificate::from_der(certificate).ok()?.signature_algorithm.oid {
        rfc5912::SHA_1_WITH_RSA_ENCRYPTION
        | rfc5912::SHA_256_WITH_RSA_ENCRYPTION
        | rfc5912::ECDSA_WITH_SHA_256 => &ring::digest::SHA256,
        rfc5912::SHA_384_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_384 => &ring::digest::SHA384,
        rfc5912::SHA_512_WITH_RSA_ENCRYPTION | rfc5912::ECDSA_WITH_SHA_512 => &ring::digest::SHA512,
        _ => return None,
    };
    Some(ring::digest::digest(algorithm, certificate).as_ref().to_vec())
}

#[derive(Debug)]
struct Verifier {
    /// The trusted authorities. `None` accepts any certificate, as libpq does when it has no CA.
    trusted: Option<Vec<CertificateDer<'static>>>,
    check_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    /// Verifies a handshake signature with the certificate's own key. rustls would refuse the version 1
    /// certificates that the instructions in PostgreSQL's manual produce.
    fn verify_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = decode(certificate)?.tbs_certificate.subject_public_key_info.subject_public_key;
        let offered = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let is_valid = offered.flat_map(|(_, algorithms)| *algorithms).any(|algorithm| {
            algorithm.verify_signature(key.raw_bytes(), message, signed.signature()).is_ok()
        });
        if !is_valid {
            return Err(CertificateError::BadSignature.into());
        }
        Ok(HandshakeSignatureValid::assertion())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let decoded = decode(certificate)?;
        // A self-signed certificate is its own CA, which rustls would not allow.
        if trusted.contains(certificate) {
            let expires = decoded.tbs_certificate.validity.not_after.to_unix_duration();
            if expires.as_secs() < now.as_secs() {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(trusted.iter().cloned());
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.check_name && !has_only_common_name(&decoded, name) {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn decode(certificate: &CertificateDer) -> Result<Certificate, Error> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding.into())
}

/// Returns whether the certificate has no alternative names, and has `name` as its common name. libpq
/// accepts such a certificate, and rustls does not.
fn has_only_common_name(certificate: &Certificate, name: &ServerName) -> bool {
    let body = &certificate.tbs_certificate;
    let mut extensions = body.extensions.iter().flatten();
    let mut subject = body.subject.0.iter().flat_map(|names| names.0.iter());
    extensions.all(|extension| extension.extn_id != rfc5280::ID_CE_SUBJECT_ALT_NAME)
        && subject.any(|part| {
            part.oid == rfc4519::CN
                && part.value.value().eq_ignore_ascii_case(name.to_str().as_bytes())
        })
}
