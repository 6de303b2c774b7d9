//! Whose certificates a client believes.

use std::sync::{Arc, LazyLock};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PolicyError {
    #[error("the CA holds no certificate: expected PEM text with a BEGIN CERTIFICATE line")]
    NoCertificate,
    #[error("the CA holds a certificate that cannot be read")]
    BadCertificate,
}

pub(crate) struct Trust {
    private_roots: RootCertStore,
    connector: OnceCell<TlsConnector>,
}

impl Trust {
    pub(crate) fn new(ca_pem: Option<&str>) -> Result<Trust, PolicyError> {
        let mut private_roots = RootCertStore::empty();
        if let Some(pem) = ca_pem {
            // PEM that was pasted into a configuration file is often indented.
            let lines: Vec<&str> = pem.trim_start_matches('\u{feff}').lines().map(str::trim).collect();
            for certificate in CertificateDer::pem_slice_iter(lines.join("\n").as_bytes()) {
                let certificate = certificate.map_err(|_| PolicyError::BadCertificate)?;
                private_roots.add(certificate).map_err(|_| PolicyError::BadCertificate)?;
            }
            if private_roots.is_empty() {
                return Err(PolicyError::NoCertificate);
            }
        }
        Ok(Trust { private_roots, connector: OnceCell::new() })
    }

    /// Made at the first TLS connection, since reading the system's roots takes milliseconds.
    pub(crate) async fn connector(&self) -> Option<&TlsConnector> {
        self.connector.get_or_try_init(|| async { self.build().await.ok_or(()) }).await.ok()
    }

    async fn build(&self) -> Option<TlsConnector> {
        let mut roots = tokio::task::spawn_blocking(|| Arc::clone(&SYSTEM_ROOTS)).await.ok()?;
        if !self.private_roots.is_empty() {
            Arc::make_mut(&mut roots).extend(self.private_roots.roots.iter().cloned());
        }
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is what the rest of the program uses"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .ok()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Some(TlsConnector::from(Arc::new(config)))
    }
}
