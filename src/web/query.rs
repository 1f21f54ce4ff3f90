//! Filters in a query string.

use serde::de::DeserializeOwned;

use super::error::WebError;
use crate::service::Error;

/// A parameter left empty, as a form sends it, does not filter.
pub fn filter<T: DeserializeOwned>(query: Option<&str>) -> Result<T, WebError> {
    let given: Vec<_> = query.iter().flat_map(|query| query.split('&')).filter(|pair| !pair.ends_with('=')).collect();
    serde_urlencoded::from_str(&given.join("&"))
        .map_err(|error| Error::Invalid(format!("the query is not valid: {error}")).into())
}
