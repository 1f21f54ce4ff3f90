//! Which arguments of which resources are Azure names, and where each must be unique.

#[derive(Debug)]
pub struct Identifier {
    pub resource_type: &'static str,
    pub argument: &'static str,
    pub scope: NameScope,
}

#[derive(Debug, Clone, Copy, strum::Display)]
pub enum NameScope {
    #[strum(to_string = "across all of Azure")]
    Global,
    #[strum(to_string = "in its subscription")]
    Subscription,
}

const IDENTIFIERS: &[Identifier] = &[
    Identifier { resource_type: "azurerm_resource_group", argument: "name", scope: NameScope::Subscription },
    Identifier { resource_type: "azurerm_storage_account", argument: "name", scope: NameScope::Global },
];

pub fn of(resource_type: &str) -> impl Iterator<Item = &'static Identifier> {
    IDENTIFIERS.iter().filter(move |identifier| identifier.resource_type == resource_type)
}
