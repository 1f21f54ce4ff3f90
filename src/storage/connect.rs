//! From `[storage]` to a client. The variables are spelled as Terraform's, and nothing else is tried.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use object_store::azure::{AzureConfigKey, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::{Certificate, ClientOptions, RetryConfig};

use crate::config::{Secret, StorageSettings};

pub fn azure(settings: &StorageSettings) -> Result<MicrosoftAzure> {
    let variable = |name: &str| settings.env.0.get(name).map(Secret::expose).filter(|value| !value.is_empty());
    let mut client = ClientOptions::new().with_timeout(Duration::from_secs(120));
    if let Some(proxy) = variable("HTTPS_PROXY") {
        client = client.with_proxy_url(proxy).with_proxy_excludes(variable("NO_PROXY").unwrap_or_default());
    }
    if let Some(path) = variable("SSL_CERT_FILE") {
        let pem = std::fs::read(path).with_context(|| format!("cannot read SSL_CERT_FILE, {path}"))?;
        client = Certificate::from_pem_bundle(&pem)?.into_iter().fold(client, ClientOptions::with_root_certificate);
    }
    let is_plain = settings.endpoint.as_ref().is_some_and(|url| url.scheme() == "http");
    // Callers try again themselves, and say meanwhile what is wrong.
    let retry = RetryConfig { max_retries: 2, ..Default::default() };
    let mut builder = MicrosoftAzureBuilder::new()
        .with_account(&settings.account)
        .with_container_name(&settings.container)
        .with_client_options(client.with_allow_http(is_plain))
        .with_retry(retry);
    if let Some(endpoint) = &settings.endpoint {
        builder = builder.with_endpoint(endpoint.as_str().trim_end_matches('/').into());
    }
    for (name, key) in [
        ("ARM_CLIENT_ID", AzureConfigKey::ClientId),
        ("ARM_TENANT_ID", AzureConfigKey::AuthorityId),
        ("AZURE_AUTHORITY_HOST", AzureConfigKey::AuthorityHost),
    ] {
        builder = variable(name).into_iter().fold(builder, |builder, value| builder.with_config(key, value));
    }
    let proofs = [
        ("ARM_ACCESS_KEY", AzureConfigKey::AccessKey, "access_key"),
        ("ARM_SAS_TOKEN", AzureConfigKey::SasKey, "sas_token"),
        ("ARM_CLIENT_SECRET", AzureConfigKey::ClientSecret, "client_secret"),
        ("ARM_OIDC_TOKEN_FILE_PATH", AzureConfigKey::FederatedTokenFile, "workload_identity"),
    ];
    let builder = match proofs.into_iter().find_map(|(name, key, kind)| Some((variable(name)?, key, kind))) {
        Some((value, key, kind)) => builder.with_config(key, value).with_credential_type(kind),
        None if variable("ARM_USE_MSI") == Some("true") => builder.with_credential_type("managed_identity"),
        None => bail!(
            "storage.env needs ARM_ACCESS_KEY, ARM_SAS_TOKEN, ARM_CLIENT_SECRET, ARM_OIDC_TOKEN_FILE_PATH, or \
             ARM_USE_MSI = \"true\""
        ),
    };
    builder.build().context("cannot use [storage]")
}
