//! From the `ARM_*` variables to access to a storage account, in the azurerm backend's order of preference.

use anyhow::{Context, Result, ensure};
use reqwest::Client;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::blob::{Access, BlobName};
use super::cloud::Cloud;
use super::{Settings, http};

/// The same in every cloud. It names what a token is for, and is not contacted.
const STORAGE_AUDIENCE: &str = "https://storage.azure.com";
const JWT_ASSERTION: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

pub enum Credential {
    Given(Access),
    /// The principal has a role on the blobs themselves.
    Entra(Principal),
    /// The principal may ask Resource Manager for the account's key.
    ListKeys {
        principal: Principal,
        subscription: String,
        group: String,
        account: String,
    },
}

pub struct Principal {
    tenant: String,
    client: String,
    proof: Proof,
}

enum Proof {
    ClientSecret(SecretString),
    OidcToken(SecretString),
}

impl Credential {
    pub fn find(settings: Settings, blob: &BlobName) -> Result<Option<Self>> {
        if let Some(key) = settings.variable("ARM_ACCESS_KEY") {
            return Ok(Some(Self::Given(Access::AccountKey(key.into()))));
        }
        if let Some(token) = settings.variable("ARM_SAS_TOKEN") {
            return Ok(Some(Self::Given(Access::Sas(token.trim_start_matches('?').into()))));
        }
        let Some(principal) = Principal::find(settings)? else { return Ok(None) };
        if settings.flag("use_azuread_auth", "ARM_USE_AZUREAD") {
            return Ok(Some(Self::Entra(principal)));
        }
        let subscription = settings.text("subscription_id", "ARM_SUBSCRIPTION_ID");
        let (Some(subscription), Some(group)) = (subscription, settings.backend.text("resource_group_name")) else {
            return Ok(None);
        };
        Ok(Some(Self::ListKeys {
            principal,
            subscription: identifier("subscription_id", subscription)?,
            group: identifier("resource_group_name", group)?,
            account: blob.account().into(),
        }))
    }

    pub async fn access(self, client: &Client, cloud: &Cloud) -> Result<Access> {
        match self {
            Self::Given(access) => Ok(access),
            Self::Entra(principal) => Ok(Access::Token(principal.token(client, cloud, STORAGE_AUDIENCE).await?)),
            Self::ListKeys { principal, subscription, group, account } => {
                let token = principal.token(client, cloud, cloud.resource_manager.as_str()).await?;
                let scope = ["subscriptions", &subscription, "resourceGroups", &group];
                let action = ["providers", "Microsoft.Storage", "storageAccounts", &account, "listKeys"];
                let request = client
                    .post(http::url_below(&cloud.resource_manager, scope.into_iter().chain(action))?)
                    .query(&[("api-version", "2023-01-01")])
                    .header(reqwest::header::CONTENT_LENGTH, 0)
                    .bearer_auth(token.expose_secret());
                let failure = || format!("cannot list the keys of {account} in the resource group {group}");
                let listed: KeyList = http::json(request).await.with_context(failure)?;
                Ok(Access::AccountKey(listed.keys.into_iter().next().with_context(failure)?.value.into()))
            }
        }
    }
}

impl Principal {
    fn find(settings: Settings) -> Result<Option<Self>> {
        let proof = match variable_or_file(settings, "ARM_CLIENT_SECRET")? {
            Some(secret) => Some(Proof::ClientSecret(secret.into())),
            None if settings.flag("use_oidc", "ARM_USE_OIDC") => {
                variable_or_file(settings, "ARM_OIDC_TOKEN")?.map(|token| Proof::OidcToken(token.into()))
            }
            None => None,
        };
        let client = match settings.backend.text("client_id") {
            Some(client) => Some(client.to_owned()),
            None => variable_or_file(settings, "ARM_CLIENT_ID")?,
        };
        let (Some(tenant), Some(client), Some(proof)) = (settings.text("tenant_id", "ARM_TENANT_ID"), client, proof)
        else {
            return Ok(None);
        };
        Ok(Some(Self { tenant: identifier("tenant_id", tenant)?, client, proof }))
    }

    async fn token(&self, client: &Client, cloud: &Cloud, audience: &str) -> Result<SecretString> {
        let scope = format!("{}/.default", audience.trim_end_matches('/'));
        let mut form = vec![("grant_type", "client_credentials"), ("client_id", &self.client), ("scope", &scope)];
        match &self.proof {
            Proof::ClientSecret(secret) => form.push(("client_secret", secret.expose_secret())),
            Proof::OidcToken(token) => {
                form.extend([("client_assertion_type", JWT_ASSERTION), ("client_assertion", token.expose_secret())]);
            }
        }
        let url = http::url_below(&cloud.authentication.login_endpoint, [&self.tenant, "oauth2", "v2.0", "token"])?;
        let granted: Grant = http::json(client.post(url).form(&form)).await.context("cannot log in to Azure")?;
        Ok(granted.access_token.into())
    }
}

#[derive(Deserialize)]
struct Grant {
    access_token: String,
}

#[derive(Deserialize)]
struct KeyList {
    keys: Vec<Key>,
}

#[derive(Deserialize)]
struct Key {
    value: String,
}

/// The variable `name`, or the text of the file that `name`_FILE_PATH points to.
fn variable_or_file(settings: Settings, name: &str) -> Result<Option<String>> {
    if let Some(value) = settings.variable(name) {
        return Ok(Some(value.into()));
    }
    let Some(path) = settings.variable(&format!("{name}_FILE_PATH")) else { return Ok(None) };
    let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {name}_FILE_PATH, {path}"))?;
    Ok(Some(text.trim_start_matches('\u{feff}').trim().into()))
}

fn identifier(setting: &str, value: &str) -> Result<String> {
    let valid = value.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c)) && !value.ends_with('.');
    ensure!(valid, "the backend's {setting} may hold only letters, digits and -_.(), and cannot end with a full stop");
    Ok(value.into())
}
