//! The TLS settings for a receiver.

use std::error::Error;
use std::sync::Arc;

use penstock_crds::Reason;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

use crate::config::Certificates;
use crate::model::Result;

pub fn config(
    Certificates { ca, client_certificate, client_key }: &Certificates,
) -> Result<ClientConfig> {
    let invalid = |detail: &str| {
        Reason::TlsFailed
            .at("the receiver's tls", detail)
            .fix("Store the certificates and the unencrypted key in their Secrets in PEM format.")
    };
    let parse =
        |pem: &String| Vec::from_iter(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        ca.as_ref().map_or_else(|| rustls_native_certs::load_native_certs().certs, parse),
    );
    if ca.is_some() && roots.is_empty() {
        return Err(invalid("the CA bundle contains no certificate"));
    }
    #[expect(deprecated, reason = "kube uses ring too, and two providers in one program conflict")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder =
        builder.map_err(|error| invalid(&error.to_string()))?.with_root_certificates(roots);
    let (Some(chain), Some(key)) = (client_certificate, client_key) else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
        .map_err(|_| invalid("the client key is not a private key"))?;
    builder.with_client_auth_cert(parse(chain), key).map_err(|error| invalid(&error.to_string()))
}

/// An error, and then each of its causes.
pub fn causes<'e>(
    error: &'e (dyn Error + 'static),
) -> impl Iterator<Item = &'e (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}
