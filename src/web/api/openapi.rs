//! The OpenAPI document: the table of routes, and what holds for all of them.

use std::sync::LazyLock;

use axum::Json;
use axum::routing::MethodFilter;
use serde_json::{Value, json};
use utoipa::OpenApi;

use super::{PREFIX, Table};

static DOCUMENT: LazyLock<Value> = LazyLock::new(|| {
    let mut document = json!(Table::openapi());
    document["security"] = json!([{ "token": [] }]);
    document["components"]["securitySchemes"] =
        json!({ "token": { "type": "http", "scheme": "bearer", "description": "From `plangate token create`." } });
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(Value::as_object_mut).flat_map(|methods| methods.values_mut()) {
        operation["responses"]["default"] = json!({
            "description": "400 for a bad request, 401 without a valid token, 403 for someone who may not, \
                            404 for what does not exist, 409 for a wrong digest or state.",
            "content": { "application/json": { "schema": { "$ref": "#/components/schemas/Refusal" } } },
        });
    }
    document
});

/// Where the document puts a handler, below [`PREFIX`].
pub fn route_of(handler: &str) -> (&'static str, MethodFilter) {
    let entries = |value: &'static Value| value.as_object().into_iter().flatten();
    let mut found = entries(&DOCUMENT["paths"]).flat_map(|(path, methods)| {
        let named = entries(methods).filter(move |(_, operation)| operation["operationId"] == handler);
        named.filter_map(move |(method, _)| {
            let method: http::Method = method.to_uppercase().parse().ok()?;
            Some((path.strip_prefix(PREFIX)?, method.try_into().ok()?))
        })
    });
    match (found.next(), found.next()) {
        (Some(route), None) => route,
        _ => panic!("the handler {handler} needs a name of its own, and one method on a path below {PREFIX}"),
    }
}

/// This document
#[utoipa::path(get, path = "/api/v1/openapi.json", security(()),
    responses((status = 200, description = "OpenAPI 3.1", body = Object)))]
pub async fn get_openapi() -> Json<&'static Value> {
    Json(&DOCUMENT)
}
