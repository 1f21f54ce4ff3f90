//! A resource's real values, with what its block says of them.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::document::{Resource, ResourceBlock};
use crate::domain::names::PlannedResource;

pub fn resource(resource: &Resource, block: Option<&ResourceBlock>) -> PlannedResource {
    let mut written = BTreeMap::new();
    if let Some(block) = block {
        arguments(&block.expressions, "", &mut written);
    }
    PlannedResource {
        address: resource.address.clone(),
        resource_type: resource.resource_type.clone(),
        before: resource.change.before.clone(),
        after: resource.change.after.clone(),
        unknown: resource.change.after_unknown.clone(),
        written,
    }
}

fn arguments(body: &Json, path: &str, written: &mut BTreeMap<String, Vec<String>>) {
    for (name, expression) in body.as_object().into_iter().flatten() {
        match expression {
            Json::Array(blocks) => blocks.iter().for_each(|block| arguments(block, &format!("{path}{name}."), written)),
            _ => {
                let references = expression["references"].as_array().into_iter().flatten().filter_map(Json::as_str);
                written.insert(format!("{path}{name}"), references.map(String::from).collect());
            }
        }
    }
}
