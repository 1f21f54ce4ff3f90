//! A stand-in for Microsoft Entra ID that gives a token to whoever asks.

use axum::extract::Path;
use axum::{Form, Json};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Deserialize;
use serde_json::{Value, json};

use super::LOGIN_HOST;

/// Longer than any demo, since a client may keep its token.
const TOKEN_SECONDS: i64 = 24 * 3600;

#[derive(Deserialize)]
pub struct TokenRequest {
    client_id: String,
}

pub async fn issue_token(Path(tenant): Path<String>, Form(request): Form<TokenRequest>) -> Json<Value> {
    let token = token(&tenant, &request.client_id);
    Json(json!({ "token_type": "Bearer", "expires_in": TOKEN_SECONDS, "access_token": token }))
}

pub async fn openid_configuration(Path(tenant): Path<String>) -> Json<Value> {
    let issuer = format!("https://{LOGIN_HOST}/{tenant}");
    Json(json!({
        "token_endpoint": format!("{issuer}/oauth2/v2.0/token"),
        "authorization_endpoint": format!("{issuer}/oauth2/v2.0/authorize"),
        "issuer": issuer,
    }))
}

/// An unsigned JWT. Azurite compares its issuer and audience as text, and contacts neither.
pub fn token(tenant: &str, client: &str) -> String {
    let now = jiff::Timestamp::now().as_second();
    let header = json!({ "alg": "none", "typ": "JWT" });
    let claims = json!({
        "iss": format!("https://sts.windows.net/{tenant}/"),
        "aud": "https://storage.azure.com",
        "oid": "00000000-0000-0000-0000-000000000004",
        "tid": tenant,
        "appid": client,
        "iat": now,
        "nbf": now - 60,
        "exp": now + TOKEN_SECONDS,
    });
    [header.to_string(), claims.to_string(), "unsigned".into()]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part))
        .join(".")
}
